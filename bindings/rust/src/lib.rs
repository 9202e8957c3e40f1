#![doc = include_str!("../../../docs/rust.md")]
#![warn(missing_docs)]

pub mod candle;
mod context;
mod error;
mod logits;
mod params;
mod request;
mod sampler;
mod sequence;
mod sys;

pub use context::{Context, Drafts};
pub use error::{Error, ErrorKind, Result};
pub use logits::{Bf16, Logit, Rows, F16};
pub use params::Params;
pub use request::{Draw, Edit, Logprob, Request, Scores};
pub use sampler::{Sampler, Vocab, VocabSpec};
pub use sequence::{Finish, Sequence};

/// The C library's version.
pub fn version() -> &'static str {
    // SAFETY: the string is static.
    unsafe { sys::text(sys::tokdraw_version()) }
}

/// Equal results versions give equal tokens for equal logits, parameters, history and seed.
pub fn results_version() -> u32 {
    // SAFETY: it only returns a number.
    unsafe { sys::tokdraw_results_version() }
}
