use std::thread;
use tokdraw::*;

const ROW: [f32; 4] = [0.5, 2.0, 1.0, -1.5];

fn sampler(json: &str) -> Result<Sampler> {
    let texts: [&[u8]; 4] = [b"a", "é".as_bytes(), b"\xFF", b"<end>"];
    let spec = VocabSpec { size: 4, end_ids: &[3], texts: Some(&texts), ..Default::default() };
    Sampler::new(Params::new()?.json(json)?, &Vocab::new(&spec)?)
}

/// The sampler, the vocabulary and the settings have all been dropped by the time it is used.
fn sequence(json: &str) -> Result<Sequence> {
    Sequence::new(&sampler(json)?, &[])
}

fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn every_setter_reaches_the_report() -> Result<()> {
    let mut params = Params::in_dialect("vllm")?;
    params
        .preset("Modelfile", b"FROM x\nPARAMETER min_p 0.125\n")?
        .begin_source("mine")?
        .number("top_p", 0.75)?
        .integer("top_k", 31)?
        .ids("stop_token_ids", &[4242])?
        .strings("stop", &["日本"])?
        .text("seed", "18446744073709551615")?;
    let report = params.report()?;
    for part in ["vllm", "0.125", "mine", "0.75", "31", "4242", "日本", "18446744073709551615"] {
        assert!(report.contains(part), "{part} in {report}");
    }
    Ok(())
}

#[test]
fn errors_name_their_cause() -> Result<()> {
    let error = Params::new()?.number("temprature", 1.0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadParameter);
    assert!(error.to_string().contains("temperature"));
    assert_eq!(kind(Params::in_dialect("a\0b")), ErrorKind::BadInput);
    assert_eq!(kind(Vocab::with_size(usize::MAX)), ErrorKind::Limit);
    assert_eq!(kind(Context::with(1, Some("simd128"))), ErrorKind::Unavailable);

    let (mut context, mut sequence) = (Context::new()?, sequence(r#"{"max_tokens": 2}"#)?);
    assert_eq!(kind(context.next(&mut sequence, &[f32::NAN; 4])), ErrorKind::NanLogits);
    assert_eq!(kind(sequence.force(u32::MAX)), ErrorKind::BadInput);
    let draw = context.sample(&sequence, &ROW, &mut Request::default())?;
    sequence.force(0)?;
    assert_eq!(kind(sequence.accept(&draw)), ErrorKind::StaleResult);
    sequence.force(0)?;
    assert_eq!(sequence.finished(), Some(Finish::Length));
    assert_eq!(kind(context.next(&mut sequence, &ROW)), ErrorKind::Finished);
    Ok(())
}

#[test]
fn wrong_lengths_never_reach_the_library() -> Result<()> {
    let (mut context, mut sequence) = (Context::new()?, sequence("{}")?);
    let spec = VocabSpec { size: 2, texts: Some(&[b"a"]), ..Default::default() };
    let mut short = [0.0; 3];
    let mut request = Request { probs: Some(&mut short), ..Default::default() };
    let drafts = Drafts { tokens: &[0], probs: Some(&[1.0]), position: 0 };
    let mut two = [Request::default(), Request::default()];
    let kinds = [
        kind(Vocab::new(&spec)),
        kind(Rows::new(&ROW, 3)),
        kind(Rows::new(&ROW, 0)),
        kind(context.next(&mut sequence, &ROW[..3])),
        kind(context.sample(&sequence, &ROW, &mut request)),
        kind(context.sample(&sequence, &ROW, &mut Request { row: 1, ..Default::default() })),
        kind(context.verify(&mut sequence, Rows::new(&ROW, 4)?, &mut two, &drafts)),
        kind(context.guide(&ROW, &ROW[1..], 2.0)),
    ];
    assert_eq!(kinds, [ErrorKind::BadInput; 8]);
    Ok(())
}

#[test]
fn the_three_dtypes_agree() -> Result<()> {
    fn tokens<T: Logit>(row: &[T]) -> Result<Vec<u32>> {
        let (mut context, mut sequence) =
            (Context::new()?, sequence(r#"{"seed": 1, "ignore_eos": true}"#)?);
        (0..100).map(|_| context.next(&mut sequence, row)).collect()
    }
    let bf16 = ROW.map(|logit| (logit.to_bits() >> 16) as u16);
    assert_eq!(tokens(Bf16::from_bits(&bf16))?, tokens(&ROW)?);
    assert_eq!(tokens(F16::from_bits(&[0x3800, 0x4000, 0x3C00, 0xBE00]))?, tokens(&ROW)?);
    Ok(())
}

#[test]
fn a_request_gets_its_outputs() -> Result<()> {
    let (mut probs, mut logprobs) = ([0.0; 4], [0.0; 4]);
    let mut queries = [Logprob { token: 3, logprob: 0.0 }];
    let mut request = Request {
        mask: Some(&[0b0110]),
        probs: Some(&mut probs),
        logprobs: Some(&mut logprobs),
        queries: &mut queries,
        statistics: true,
        ..Default::default()
    };
    let draw = Context::new()?.sample(&sequence(r#"{"top_logprobs": 2}"#)?, &ROW, &mut request)?;
    let raw = |token: u32| ROW[token as usize] - ROW.iter().map(|x| x.exp()).sum::<f32>().ln();
    assert!((draw.logprob().unwrap() - raw(draw.token())).abs() < 1e-5);
    assert!((queries[0].logprob - raw(3)).abs() < 1e-5);
    assert!((probs[1] - 0.7310586).abs() < 1e-6 && logprobs[0] == f32::NEG_INFINITY);
    assert!((draw.entropy().unwrap() - 0.5822031).abs() < 1e-6);
    assert_eq!(draw.survivors(), Some(2));
    assert!(draw.top_logprobs().iter().map(|top| top.token).eq([1, 2]));

    let plain = Context::new()?.sample(&sequence("{}")?, &ROW, &mut Request::default())?;
    assert_eq!((plain.logprob(), plain.survivors(), plain.entropy()), (None, None, None));
    assert!(plain.top_logprobs().is_empty() && !plain.xtc_fired());
    Ok(())
}

#[test]
fn rows_of_a_batch_fail_alone() -> Result<()> {
    let greedy = sequence(r#"{"temperature": 0}"#)?;
    let logits = [ROW, [f32::NAN; 4], [f32::NEG_INFINITY; 4], [0.0, 0.0, 1.0, 0.0]].concat();
    let mut requests: Vec<_> = (0..4).map(|row| Request { row, ..Default::default() }).collect();
    let pairs = requests.iter_mut().map(|request| (&greedy, request));
    let mut context = Context::with(3, None)?;
    let draws = context.sample_batch(Rows::new(&logits, 4)?, pairs)?;
    let outcomes = draws.iter().map(|draw| draw.as_ref().map(Draw::token).map_err(Error::kind));
    assert!(outcomes.eq([Ok(1), Err(ErrorKind::NanLogits), Err(ErrorKind::NoTokenAllowed), Ok(2)]));
    assert!(context.sample_batch(Rows::new(&logits, 4)?, [])?.is_empty());
    Ok(())
}

#[test]
fn text_stops_and_rollback() -> Result<()> {
    let mut sequence = sequence(r#"{"stop": ["aa"], "seed": 9}"#)?;
    sequence.append_prompt(&[0])?;
    [1, 2, 0, 0].into_iter().try_for_each(|token| sequence.force(token))?;
    assert_eq!(sequence.finished(), Some(Finish::StopString(b"aa")));
    assert_eq!((sequence.text(), sequence.position(), sequence.seed()), ("é\u{FFFD}", 5, 9));
    sequence.rollback(1)?;
    assert_eq!((sequence.prompt(), sequence.output()), (&[0][..], &[1, 2, 0][..]));
    let mut other = sequence.fork(1)?;
    other.force(3)?;
    sequence.finish();
    assert_eq!((other.finished(), sequence.finished()), (Some(Finish::Stop), Some(Finish::Caller)));
    assert_eq!(sequence.text(), "é\u{FFFD}a");
    Ok(())
}

#[test]
fn drafts_and_guidance() -> Result<()> {
    let (mut context, mut sequence) = (Context::new()?, sequence(r#"{"temperature": 0}"#)?);
    let drafts = Drafts { tokens: &[1, 0], ..Default::default() };
    let mut requests: [Request; 3] = Default::default();
    let draws = context.verify(&mut sequence, Rows::new(&ROW, 4)?, &mut requests, &drafts)?;
    assert!(draws.iter().map(Draw::token).eq([1, 1]));
    assert_eq!(sequence.output(), [1, 1]);
    let guided = context.guide(&ROW, &[0.0; 4], 2.0)?;
    assert!((guided[1] - guided[2] - 2.0).abs() < 1e-5);
    Ok(())
}

#[test]
fn objects_move_between_threads_and_a_sampler_is_shared() -> Result<()> {
    let shared = sampler(r#"{"seed": 3, "max_tokens": 50, "ignore_eos": true}"#)?;
    assert!(!shared.is_greedy() && shared.warnings().next().is_none());
    let generate = |mut context: Context| {
        let mut sequence = Sequence::new(&shared, &[])?;
        while sequence.finished().is_none() {
            context.next(&mut sequence, &ROW)?;
        }
        Ok::<_, Error>(sequence)
    };
    let (first, second) = (Context::new()?, Context::new()?);
    let (here, there) = thread::scope(|scope| {
        let there = scope.spawn(|| generate(first));
        (generate(second), there.join().unwrap())
    });
    assert_eq!(here?.output(), there?.output());
    Ok(())
}

#[test]
fn edits_ranks_and_the_kept_set_need_no_draw() -> Result<()> {
    let (mut context, finished) = (Context::new()?, sequence(r#"{"top_k": 2, "max_tokens": 0}"#)?);
    let (mut queries, mut ranks) = ([Logprob { token: 0, logprob: 0.0 }], [0]);
    let mut kept = [Logprob::default()];
    let mut request = Request {
        edits: &[Edit { token: 1, bias: f32::NEG_INFINITY }],
        queries: &mut queries,
        query_ranks: Some(&mut ranks),
        kept: Some(&mut kept),
        ..Default::default()
    };
    assert_eq!(context.score(&finished, &ROW, &mut request)?.survivors(), Some(2));
    assert_eq!((ranks, kept[0].token), ([3], 2));
    assert!((kept[0].logprob.exp() - 0.6224593).abs() < 1e-6);
    let mut request =
        Request { queries: &mut queries, query_ranks: Some(&mut []), ..Default::default() };
    assert_eq!(kind(context.score(&finished, &ROW, &mut request)), ErrorKind::BadInput);
    Ok(())
}

#[test]
fn a_backtrack_draws_afresh_and_survives_a_save() -> Result<()> {
    let sampler = sampler(r#"{"seed": 2, "ignore_eos": true}"#)?;
    let mut context = Context::new()?;
    let mut draw = |sequence: &mut Sequence| -> Result<Vec<u32>> {
        (0..40).map(|_| context.next(sequence, &ROW)).collect()
    };
    let mut sequence = Sequence::new(&sampler, &[0])?;
    let first = draw(&mut sequence)?;
    sequence.rollback(40)?;
    assert_eq!(draw(&mut sequence)?, first);
    sequence.backtrack(40)?;
    let bytes = sequence.save();
    let second = draw(&mut sequence)?;
    assert_ne!(second, first);
    assert_eq!(draw(&mut Sequence::restore(&sampler, &bytes)?)?, second);
    assert_eq!(kind(Sequence::restore(&sampler, &bytes[1..])), ErrorKind::BadInput);
    Ok(())
}

#[test]
fn another_sampler_and_another_turn() -> Result<()> {
    let mut sequence = sequence("{}")?;
    [1, 0].into_iter().try_for_each(|token| sequence.force(token))?;
    assert_eq!([0, 1, 2].map(|index| sequence.text_offset(index)), [0, 2, 3]);
    sequence.set_sampler(&sampler(r#"{"temperature": 0, "top_logprobs": 4}"#)?)?;
    let draw = Context::new()?.sample(&sequence, &ROW, &mut Request::default())?;
    assert_eq!((draw.token(), draw.top_logprobs().len()), (1, 4));
    sequence.next_turn(&[2])?;
    assert_eq!((sequence.prompt(), sequence.text()), (&[1, 0, 2][..], ""));
    Ok(())
}
