use crate::error::make;
use crate::{sys, Error, ErrorKind, Params, Result};
use std::mem::size_of;
use std::ptr::{self, NonNull};

/// What a [`Vocab`] is made from. Only `size` is required.
#[derive(Clone, Copy, Debug, Default)]
pub struct VocabSpec<'a> {
    /// The number of tokens.
    pub size: usize,
    /// Tokens that finish a generation.
    pub end_ids: &'a [u32],
    /// Tokens that the text hides.
    pub special_ids: &'a [u32],
    /// Each token's bytes. Text, `stop`, `choices` and string breakers need them.
    pub texts: Option<&'a [&'a [u8]]>,
    /// The decoder drops a space that starts a text, as SentencePiece's does.
    pub drops_first_space: bool,
}

/// A model's tokens. Immutable.
#[derive(Debug)]
pub struct Vocab(NonNull<sys::Vocab>);

// SAFETY: it is immutable, and its references are counted atomically.
unsafe impl Send for Vocab {}
// SAFETY: likewise.
unsafe impl Sync for Vocab {}

impl Drop for Vocab {
    fn drop(&mut self) {
        // SAFETY: this drops our reference; samplers hold their own.
        unsafe { sys::tokdraw_vocab_free(self.0.as_ptr()) }
    }
}

impl Vocab {
    /// A vocabulary with no texts or end tokens.
    pub fn with_size(size: usize) -> Result<Self> {
        Vocab::new(&VocabSpec { size, ..VocabSpec::default() })
    }

    /// Copies what the spec borrows.
    pub fn new(spec: &VocabSpec) -> Result<Self> {
        let texts = spec.texts.unwrap_or_default();
        if spec.texts.is_some() && texts.len() != spec.size {
            let message = format!("there are {} texts for {} tokens", texts.len(), spec.size);
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        let (starts, lengths): (Vec<_>, Vec<_>) =
            texts.iter().map(|text| (text.as_ptr(), text.len())).unzip();
        let spec = sys::VocabSpec {
            size: size_of::<sys::VocabSpec>(),
            token_count: spec.size,
            end_ids: spec.end_ids.as_ptr(),
            end_count: spec.end_ids.len(),
            special_ids: spec.special_ids.as_ptr(),
            special_count: spec.special_ids.len(),
            texts: spec.texts.map_or(ptr::null(), |_| starts.as_ptr()),
            text_lengths: spec.texts.map_or(ptr::null(), |_| lengths.as_ptr()),
            drops_first_space: spec.drops_first_space,
        };
        // SAFETY: each array has the length that the spec gives it.
        make(|error| unsafe { sys::tokdraw_vocab_new(&spec, error) }).map(Vocab)
    }

    /// The number of tokens.
    pub fn size(&self) -> usize {
        // SAFETY: the object is alive.
        unsafe { sys::tokdraw_vocab_size(self.0.as_ptr()) }
    }

    /// A token's bytes, if there are texts and such a token.
    pub fn text(&self, token: u32) -> Option<&[u8]> {
        let mut length = 0;
        // SAFETY: the bytes belong to the vocabulary, which is borrowed.
        unsafe {
            let bytes = sys::tokdraw_vocab_text(self.0.as_ptr(), token, &mut length);
            (!bytes.is_null()).then(|| sys::slice(bytes, length))
        }
    }
}

/// The room that a request's outputs need. The library takes it on trust, so it is checked here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub tokens: usize,
    pub top_logprobs: usize,
}

/// Settings compiled against a vocabulary. Immutable, so any number of sequences can share it.
#[derive(Debug)]
pub struct Sampler {
    pub(crate) raw: NonNull<sys::Sampler>,
    pub(crate) room: Room,
}

// SAFETY: it is immutable, and its references are counted atomically.
unsafe impl Send for Sampler {}
// SAFETY: likewise.
unsafe impl Sync for Sampler {}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: this drops our reference; sequences hold their own.
        unsafe { sys::tokdraw_sampler_free(self.raw.as_ptr()) }
    }
}

impl Sampler {
    /// Checks the settings' ranges and combinations. It borrows neither argument afterwards.
    pub fn new(params: &Params, vocab: &Vocab) -> Result<Self> {
        // SAFETY: both objects are alive.
        let raw = make(|error| unsafe {
            sys::tokdraw_sampler_new(params.0.as_ptr(), vocab.0.as_ptr(), error)
        })?;
        // SAFETY: it has just been made.
        let top_logprobs = unsafe { sys::tokdraw_sampler_top_logprobs(raw.as_ptr()) };
        let room = Room { tokens: vocab.size(), top_logprobs: top_logprobs.max(0) as usize };
        Ok(Sampler { raw, room })
    }

    /// Warnings to pass on to the user.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        // SAFETY: the texts belong to the sampler, which is borrowed.
        (0..).map_while(|index| unsafe {
            let warning = sys::tokdraw_sampler_warning(self.raw.as_ptr(), index);
            (!warning.is_null()).then(|| sys::text(warning))
        })
    }

    /// Whether the seed cannot change the token.
    pub fn is_greedy(&self) -> bool {
        // SAFETY: the object is alive.
        unsafe { sys::tokdraw_sampler_is_greedy(self.raw.as_ptr()) }
    }
}
