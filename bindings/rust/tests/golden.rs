//! tests/golden/generations.txt, which docs/arithmetic.md describes, on every tier.

use tokdraw::{Context, Params, Result, Sampler, Sequence, Vocab};

/// The system's `ln` serves, as its last bit is lost in the rounding to f32.
fn logit(token: u32) -> f32 {
    let u = (f64::from((token + 1).wrapping_mul(2654435761) >> 16) + 0.5) / 65536.0;
    (-1.25 * u.ln() - 2.0) as f32
}

#[test]
fn the_golden_tokens() -> Result<()> {
    let lines = include_str!("../../../tests/golden/generations.txt").lines();
    assert!(lines.clone().count() > 50);
    let others = ["avx2", "avx512", "neon"].map(|isa| Context::with(1, Some(isa)));
    let mut contexts = vec![Context::with(1, Some("scalar"))?];
    contexts.extend(others.into_iter().flatten());
    for line in lines {
        let fields: Vec<&str> = line.split('\t').collect();
        let row: Vec<f32> = (0..fields[0].parse().unwrap()).map(logit).collect();
        let sampler = Sampler::new(Params::new()?.json(fields[1])?, &Vocab::with_size(row.len())?)?;
        for context in &mut contexts {
            let mut sequence = Sequence::new(&sampler, &[])?;
            for wanted in fields[2].split(' ') {
                let token = context.next(&mut sequence, &row)?;
                assert_eq!(token.to_string(), wanted, "{line} on {}", context.isa());
            }
        }
    }
    Ok(())
}

#[test]
fn the_versions() {
    assert_eq!(tokdraw::version(), env!("CARGO_PKG_VERSION"));
    assert_eq!(tokdraw::results_version(), 1);
}
