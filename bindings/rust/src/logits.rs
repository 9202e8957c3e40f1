use crate::{Error, ErrorKind, Result};
use std::ffi::c_int;

mod sealed {
    pub trait Dtype {
        const DTYPE: std::ffi::c_int;
    }
}

/// A type that logits come in: `f32`, [`F16`] or [`Bf16`].
pub trait Logit: sealed::Dtype + Copy {}

impl Logit for f32 {}
impl sealed::Dtype for f32 {
    const DTYPE: c_int = 0;
}

macro_rules! half {
    ($name:ident, $dtype:literal, $doc:literal) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug)]
        #[repr(transparent)]
        pub struct $name(pub u16);

        impl $name {
            /// Views bits as logits, with no copy. The `half` crate's `reinterpret_cast` gives them.
            pub fn from_bits(bits: &[u16]) -> &[Self] {
                // SAFETY: the type is transparent.
                unsafe { std::slice::from_raw_parts(bits.as_ptr().cast(), bits.len()) }
            }
        }

        impl Logit for $name {}
        impl sealed::Dtype for $name {
            const DTYPE: c_int = $dtype;
        }
    };
}
half!(F16, 1, "The bits of an IEEE half-precision number.");
half!(Bf16, 2, "The bits of a bfloat16.");

/// Rows of logits, one after another. Columns past a vocabulary's size are padding, and never read.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a, T: Logit> {
    pub(crate) logits: &'a [T],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

impl<'a, T: Logit> Rows<'a, T> {
    /// Fails unless the logits are whole rows.
    pub fn new(logits: &'a [T], columns: usize) -> Result<Self> {
        if logits.len().checked_rem(columns) != Some(0) {
            let message = format!("{} logits are not whole rows of {columns}", logits.len());
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        Ok(Rows { logits, rows: logits.len() / columns, columns })
    }

    pub(crate) fn one(logits: &'a [T]) -> Self {
        Rows { logits, rows: 1, columns: logits.len() }
    }
}
