//! The macro against a stand-in that has the signatures of candle_core 0.11.

use std::collections::BTreeSet;
use tokdraw::candle::Sampling;
use tokdraw::Params;

mod candle_core {
    pub type Result<T> = std::result::Result<T, Error>;

    #[derive(Debug)]
    pub struct Error(pub String);

    impl Error {
        pub fn wrap(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
            Error(cause.to_string())
        }
    }

    pub enum DType {
        F32,
    }

    pub struct Tensor(pub Vec<f32>);

    impl Tensor {
        pub fn to_dtype(&self, _: DType) -> Result<Self> {
            Ok(Tensor(self.0.clone()))
        }

        pub fn to_vec1<S: From<f32>>(&self) -> Result<Vec<S>> {
            Ok(self.0.iter().copied().map(S::from).collect())
        }
    }
}

use candle_core::Tensor;
tokdraw::candle_logits_processor!(candle_core);

fn row() -> Tensor {
    Tensor([0.4f32, 0.3, 0.2, 0.1].map(f32::ln).to_vec())
}

fn seen(mut processor: LogitsProcessor) -> Vec<u32> {
    let tokens: BTreeSet<u32> = (0..400).map(|_| processor.sample(&row()).unwrap()).collect();
    tokens.into_iter().collect()
}

#[test]
fn each_sampling_keeps_the_tokens_that_candle_does() {
    let temperature = 1.0;
    let cases: [(Sampling, &[u32]); 10] = [
        (Sampling::ArgMax, &[0]),
        (Sampling::All { temperature }, &[0, 1, 2, 3]),
        (Sampling::GumbelSoftmax { temperature }, &[0, 1, 2, 3]),
        (Sampling::TopK { k: 3, temperature }, &[0, 1, 2]),
        (Sampling::TopK { k: usize::MAX, temperature }, &[0, 1, 2, 3]),
        (Sampling::TopP { p: 0.5, temperature }, &[0, 1]),
        (Sampling::TopP { p: 0.0, temperature }, &[0, 1, 2, 3]),
        // At this temperature the best token has 16/30.
        (Sampling::TopP { p: 0.5, temperature: 0.5 }, &[0]),
        // Renormalised after top-k, the best token alone would have reached p.
        (Sampling::TopKThenTopP { k: 2, p: 0.5, temperature }, &[0, 1]),
        (Sampling::TopKThenTopP { k: 2, p: 0.95, temperature }, &[0, 1]),
    ];
    for (sampling, kept) in cases {
        assert_eq!(seen(LogitsProcessor::from_sampling(1, sampling.clone())), kept, "{sampling:?}");
    }
    assert_eq!(seen(LogitsProcessor::new(1, None, Some(0.9))), [0]);
    assert_eq!(seen(LogitsProcessor::new(1, Some(1e-8), None)), [0]);
    assert_eq!(seen(LogitsProcessor::new(1, Some(1.0), Some(0.8))), [0, 1, 2]);
}

#[test]
fn sample_f_edits_probabilities_after_the_temperature() {
    let mut processor = LogitsProcessor::new(1, Some(0.5), None);
    let token = processor.sample_f(&row(), |probs| {
        assert!((probs[0] - 16.0 / 30.0).abs() < 1e-6);
        probs[..3].fill(0.0);
    });
    assert_eq!(token.unwrap(), 3);
    assert_eq!(LogitsProcessor::new(1, None, None).sample_f(&row(), |_| panic!()).unwrap(), 0);
}

#[test]
fn rows_may_change_length_and_the_noise_runs_on() {
    let mut steady = LogitsProcessor::new(u64::MAX, Some(1.0), None);
    let mut changing = LogitsProcessor::new(u64::MAX, Some(1.0), None);
    for step in 0..50 {
        let mut longer = row();
        longer.0.resize(4 + step % 2, f32::NEG_INFINITY);
        assert_eq!(changing.sample(&longer).unwrap(), steady.sample(&row()).unwrap());
    }
}

#[test]
fn penalties_see_the_prompt_and_the_draws() {
    let mut params = Params::new().unwrap();
    params.json(r#"{"temperature": 0, "repetition_penalty": 100}"#).unwrap();
    let mut processor = LogitsProcessor::from_params(0, params, &[0]);
    assert_eq!([(); 3].map(|()| processor.sample(&row()).unwrap()), [1, 2, 3]);
}

#[test]
fn failures_are_candles_errors() {
    let mut processor = LogitsProcessor::from_sampling(1, Sampling::All { temperature: -1.0 });
    assert!(processor.sample(&row()).unwrap_err().0.contains("temperature"));
    let mut processor = LogitsProcessor::new(1, Some(1.0), None);
    assert!(processor.sample(&Tensor(vec![])).is_err());
    assert!(processor.sample(&Tensor(vec![0.0, f32::NAN])).unwrap_err().0.contains("NaN"));
    assert!(processor.sample(&row()).is_ok());
}
