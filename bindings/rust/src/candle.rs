//! What can stand where `candle_transformers::generation`'s types do, as of candle 0.11.
//!
//! [`LogitsProcessor`] reads slices. [`candle_logits_processor!`](crate::candle_logits_processor)
//! wraps it for your own candle's `Tensor`, so this crate is tied to no version of candle.

use crate::{Context, Logit, Params, Result, Sampler, Sequence, Vocab};

/// Each gives the distribution that it does in candle, where the temperature comes first and a `p`
/// outside 0 to 1, either end included, is off.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Sampling {
    ArgMax,
    All { temperature: f64 },
    TopK { k: usize, temperature: f64 },
    TopP { p: f64, temperature: f64 },
    TopKThenTopP { k: usize, p: f64, temperature: f64 },
    GumbelSoftmax { temperature: f64 },
}

impl Sampling {
    /// The temperature, top-k and top-p, as tokdraw's parameters.
    fn settings(&self) -> (f64, usize, f64) {
        match *self {
            Sampling::ArgMax => (0.0, 0, 1.0),
            Sampling::All { temperature } | Sampling::GumbelSoftmax { temperature } => {
                (temperature, 0, 1.0)
            }
            Sampling::TopK { k, temperature } => (temperature, k, 1.0),
            Sampling::TopP { p, temperature } => (temperature, 0, p),
            Sampling::TopKThenTopP { k, p, temperature } => (temperature, k, p),
        }
    }

    fn params(&self) -> Result<Params> {
        let (temperature, k, p) = self.settings();
        let mut params = Params::new()?;
        // candle does not renormalise after top-k, so its top-p measures the whole row.
        params
            .strings("order", &["temperature", "top_p", "top_k"])?
            .number("temperature", temperature)?
            .integer("top_k", i32::try_from(k).map_or(0, i64::from))?
            .number("top_p", if p <= 0.0 || p >= 1.0 { 1.0 } else { p })?;
        Ok(params)
    }
}

/// Draws token after token. The first row gives the vocabulary's size, so bad settings show then.
#[derive(Debug)]
pub struct LogitsProcessor {
    seed: u64,
    params: Result<Params>,
    /// What `sample_f`'s softmax divides by, if there is a softmax.
    temperature: Option<f64>,
    prompt: Vec<u32>,
    started: Option<(Context, Sequence)>,
}

impl LogitsProcessor {
    /// Greedy with no temperature, or with one below 1e-7.
    pub fn new(seed: u64, temperature: Option<f64>, top_p: Option<f64>) -> Self {
        let sampling = match temperature {
            Some(temperature) if temperature < 1e-7 => Sampling::ArgMax,
            Some(temperature) => Sampling::TopP { p: top_p.unwrap_or(1.0), temperature },
            None => Sampling::ArgMax,
        };
        Self::from_sampling(seed, sampling)
    }

    /// One of candle's ways to sample.
    pub fn from_sampling(seed: u64, sampling: Sampling) -> Self {
        let has_softmax = !matches!(sampling, Sampling::GumbelSoftmax { .. });
        let temperature = Some(sampling.settings().0).filter(|&value| has_softmax && value > 0.0);
        LogitsProcessor {
            seed,
            params: sampling.params(),
            temperature,
            prompt: Vec::new(),
            started: None,
        }
    }

    /// Any of tokdraw's settings that need no token texts. Penalties see the prompt and the draws.
    pub fn from_params(seed: u64, params: Params, prompt: &[u32]) -> Self {
        LogitsProcessor {
            seed,
            params: Ok(params),
            temperature: Some(1.0),
            prompt: prompt.to_vec(),
            started: None,
        }
    }

    /// A row of another length starts a new sequence, with all so far as its prompt. So the position
    /// runs on, and no noise is used twice.
    fn start(&self, size: usize) -> Result<(Context, Sequence)> {
        let params = self.params.as_ref().map_err(Clone::clone)?;
        let history = match &self.started {
            Some((_, earlier)) => [earlier.prompt(), earlier.output()].concat(),
            None => self.prompt.clone(),
        };
        let mut sequence =
            Sequence::new(&Sampler::new(params, &Vocab::with_size(size)?)?, &history)?;
        sequence.set_seed(self.seed, 0);
        Ok((Context::new()?, sequence))
    }

    /// The next token.
    pub fn sample<T: Logit>(&mut self, logits: &[T]) -> Result<u32> {
        let (context, sequence) = match &mut self.started {
            Some(started) if started.1.room.tokens == logits.len() => started,
            _ => self.started.insert(self.start(logits.len())?),
        };
        context.next(sequence, logits)
    }

    /// Lets `edit` change the probabilities before the cuts, which see them renormalised. As in
    /// candle, `ArgMax` and `GumbelSoftmax` never call it. This takes the system's `exp` and `ln` of
    /// the whole row, so it is slow, and machines may differ.
    pub fn sample_f(&mut self, logits: &[f32], edit: impl FnOnce(&mut [f32])) -> Result<u32> {
        let Some(temperature) = self.temperature.map(|value| value as f32) else {
            return self.sample(logits);
        };
        let best = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let mut row: Vec<f32> =
            logits.iter().map(|logit| ((logit - best) / temperature).exp()).collect();
        let mass: f64 = row.iter().copied().map(f64::from).sum();
        row.iter_mut().for_each(|weight| *weight /= mass as f32);
        edit(&mut row);
        row.iter_mut().for_each(|value| *value = value.ln() * temperature);
        self.sample(&row)
    }
}

/// Defines a `LogitsProcessor` with the signatures of candle's, given the path of `candle_core`.
#[macro_export]
macro_rules! candle_logits_processor {
    ($($candle:ident)::+) => {
        /// tokdraw behind the interface of candle's `LogitsProcessor`.
        #[derive(Debug)]
        pub struct LogitsProcessor(pub $crate::candle::LogitsProcessor);

        #[allow(dead_code, missing_docs)]
        impl LogitsProcessor {
            pub fn new(seed: u64, temperature: Option<f64>, top_p: Option<f64>) -> Self {
                Self($crate::candle::LogitsProcessor::new(seed, temperature, top_p))
            }

            pub fn from_sampling(seed: u64, sampling: $crate::candle::Sampling) -> Self {
                Self($crate::candle::LogitsProcessor::from_sampling(seed, sampling))
            }

            pub fn from_params(seed: u64, params: $crate::Params, prompt: &[u32]) -> Self {
                Self($crate::candle::LogitsProcessor::from_params(seed, params, prompt))
            }

            pub fn sample(&mut self, logits: &$($candle)::+::Tensor) -> $($candle)::+::Result<u32> {
                let row = logits.to_dtype($($candle)::+::DType::F32)?.to_vec1::<f32>()?;
                self.0.sample(&row).map_err($($candle)::+::Error::wrap)
            }

            pub fn sample_f(
                &mut self,
                logits: &$($candle)::+::Tensor,
                edit: impl FnOnce(&mut [f32]),
            ) -> $($candle)::+::Result<u32> {
                let row = logits.to_dtype($($candle)::+::DType::F32)?.to_vec1::<f32>()?;
                self.0.sample_f(&row, edit).map_err($($candle)::+::Error::wrap)
            }
        }
    };
}
