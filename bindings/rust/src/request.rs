use crate::sampler::Room;
use crate::{sys, Error, ErrorKind, Result};
use std::ptr;

/// A token and its log-probability.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Logprob {
    /// The token.
    pub token: u32,
    /// In nats.
    pub logprob: f32,
}

/// A change to one logit, for one step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Edit {
    /// The token.
    pub token: u32,
    /// What to add, or `f32::NEG_INFINITY` to ban.
    pub bias: f32,
}

/// What to sample from one row. The outputs cost time, so ask only for those that you need, and
/// leave the rest to `..Request::default()`.
#[derive(Debug, Default)]
pub struct Request<'a> {
    /// The row of the batch.
    pub row: usize,
    /// Token `i` is allowed if bit `i % 32` of word `i / 32` is set. Tokens past it are banned.
    pub mask: Option<&'a [u32]>,
    /// Raw log-probabilities do not see these.
    pub edits: &'a [Edit],
    /// Gets the distribution drawn from, one entry for each token.
    pub probs: Option<&'a mut [f32]>,
    /// Gets its logarithm, which is finite for exactly the survivors.
    pub logprobs: Option<&'a mut [f32]>,
    /// Each gets its token's log-probability under `logprobs_mode`.
    pub queries: &'a mut [Logprob],
    /// Gets each query's rank from 1, or 0 if it has no probability.
    pub query_ranks: Option<&'a mut [u32]>,
    /// Gets as many survivors as fit, best first. [`Scores::survivors`] says how many there are.
    pub kept: Option<&'a mut [Logprob]>,
    /// Asks for [`Scores::survivors`] and [`Scores::entropy`].
    pub statistics: bool,
}

/// An optional output as a pointer, if it has the length that the library will write.
fn output<T>(name: &str, output: &mut Option<&mut [T]>, needed: usize) -> Result<*mut T> {
    match output {
        None => Ok(ptr::null_mut()),
        Some(entries) if entries.len() == needed => Ok(entries.as_mut_ptr()),
        Some(entries) => {
            let message = format!("{name} has {} entries, but needs {needed}", entries.len());
            Err(Error::new(ErrorKind::BadInput, message))
        }
    }
}

impl Request<'_> {
    /// The C request, which points into this one and into `scores`.
    pub(crate) fn prepare(
        &mut self,
        sequence: *const sys::Sequence,
        room: Room,
        scores: &mut Scores,
    ) -> Result<sys::Request> {
        scores.top_logprobs.resize(room.top_logprobs, Logprob::default());
        Ok(sys::Request {
            sequence,
            row: self.row,
            mask: self.mask.map_or(ptr::null(), <[u32]>::as_ptr),
            mask_words: self.mask.map_or(0, <[u32]>::len),
            probs: output("probs", &mut self.probs, room.tokens)?,
            logprobs: output("logprobs", &mut self.logprobs, room.tokens)?,
            top_logprobs: scores.top_logprobs.as_mut_ptr(),
            queries: self.queries.as_mut_ptr(),
            query_count: self.queries.len(),
            statistics: self.statistics,
            edits: self.edits.as_ptr(),
            edit_count: self.edits.len(),
            query_ranks: output("query_ranks", &mut self.query_ranks, self.queries.len())?,
            kept_capacity: self.kept.as_deref().map_or(0, <[Logprob]>::len),
            kept: self.kept.as_deref_mut().map_or(ptr::null_mut(), <[Logprob]>::as_mut_ptr),
            ..Default::default()
        })
    }
}

/// A drawn token, which [`Sequence::accept`](crate::Sequence::accept) adds to its sequence.
#[derive(Clone, Debug)]
pub struct Draw(pub(crate) Scores);

impl Draw {
    /// The token.
    pub fn token(&self) -> u32 {
        self.raw.token
    }

    /// The token's, if the sampler has `top_logprobs` on.
    pub fn logprob(&self) -> Option<f32> {
        Some(self.raw.logprob).filter(|logprob| !logprob.is_nan())
    }
}

impl std::ops::Deref for Draw {
    type Target = Scores;

    fn deref(&self) -> &Scores {
        &self.0
    }
}

/// What a request learns of its row, with or without a draw.
#[derive(Clone, Debug)]
pub struct Scores {
    pub(crate) raw: sys::Outcome,
    top_logprobs: Vec<Logprob>,
}

impl Scores {
    pub(crate) fn blank() -> Self {
        Scores { raw: Default::default(), top_logprobs: Vec::new() }
    }

    /// As many as the sampler's `top_logprobs` asks for, best first.
    pub fn top_logprobs(&self) -> &[Logprob] {
        &self.top_logprobs[..self.raw.top_count as usize]
    }

    /// How many tokens the cuts left, if the request asked for statistics or `kept`.
    pub fn survivors(&self) -> Option<usize> {
        Some(self.raw.survivors as usize).filter(|&survivors| survivors > 0)
    }

    /// Their entropy in nats, if it asked for statistics.
    pub fn entropy(&self) -> Option<f64> {
        Some(self.raw.entropy).filter(|entropy| !entropy.is_nan())
    }

    /// Whether XTC removed a token.
    pub fn xtc_fired(&self) -> bool {
        self.raw.xtc_fired
    }
}
