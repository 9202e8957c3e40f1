use crate::error::{check, make};
use crate::sampler::Room;
use crate::{sys, Draw, Result, Sampler};
use std::mem::size_of;
use std::ptr::{self, NonNull};

/// Why a sequence finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish<'a> {
    /// An end token or a whole choice.
    Stop,
    /// One of `stop_token_ids`.
    StopToken(u32),
    /// One of `stop`.
    StopString(&'a [u8]),
    /// `max_tokens`.
    Length,
    /// [`Sequence::finish`].
    Caller,
    /// `repetition_detection`.
    Repetition,
}

/// One generation: its seed, history, text and stop state.
#[derive(Debug)]
pub struct Sequence {
    pub(crate) raw: NonNull<sys::Sequence>,
    pub(crate) room: Room,
}

// SAFETY: the C object belongs to no thread.
unsafe impl Send for Sequence {}
// SAFETY: the library lets threads share a const argument.
unsafe impl Sync for Sequence {}

impl Drop for Sequence {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { sys::tokdraw_sequence_free(self.raw.as_ptr()) }
    }
}

impl Sequence {
    /// Starts a generation. It keeps the sampler alive without borrowing it.
    pub fn new(sampler: &Sampler, prompt: &[u32]) -> Result<Self> {
        // SAFETY: the sampler is alive, and the prompt is copied.
        let raw = make(|error| unsafe {
            sys::tokdraw_sequence_new(sampler.raw.as_ptr(), prompt.as_ptr(), prompt.len(), error)
        })?;
        Ok(Sequence { raw, room: sampler.room })
    }

    /// A copy. With another choice index it draws independently from here on.
    pub fn fork(&self, choice_index: u32) -> Result<Self> {
        // SAFETY: the object is alive.
        let raw = make(|error| unsafe {
            sys::tokdraw_sequence_clone(self.raw.as_ptr(), choice_index, error)
        })?;
        Ok(Sequence { raw, room: self.room })
    }

    /// For a prompt that arrives in pieces. Refused while there is output.
    pub fn append_prompt(&mut self, tokens: &[u32]) -> Result<()> {
        // SAFETY: the object is ours alone, and the tokens are copied.
        check(|error| unsafe {
            sys::tokdraw_sequence_append_prompt(
                self.raw.as_ptr(),
                tokens.as_ptr(),
                tokens.len(),
                error,
            )
        })
    }

    /// Starts a chat's next turn: the output joins the prompt, and these tokens follow it. The text,
    /// the finish and the limits on length start afresh.
    pub fn next_turn(&mut self, tokens: &[u32]) -> Result<()> {
        // SAFETY: the object is ours alone, and the tokens are copied.
        check(|error| unsafe {
            sys::tokdraw_sequence_next_turn(self.raw.as_ptr(), tokens.as_ptr(), tokens.len(), error)
        })
    }

    /// Goes on under other settings over an equal vocabulary, with the same seed and history.
    pub fn set_sampler(&mut self, sampler: &Sampler) -> Result<()> {
        // SAFETY: the object is ours alone, and the sampler is alive.
        check(|error| unsafe {
            sys::tokdraw_sequence_set_sampler(self.raw.as_ptr(), sampler.raw.as_ptr(), error)
        })?;
        self.room = sampler.room;
        Ok(())
    }

    /// Bytes for [`Sequence::restore`], on any machine and in any later release.
    pub fn save(&self) -> Vec<u8> {
        // SAFETY: the library writes no more than the capacity that it is given.
        unsafe {
            let mut bytes =
                vec![0; sys::tokdraw_sequence_save(self.raw.as_ptr(), ptr::null_mut(), 0)];
            sys::tokdraw_sequence_save(self.raw.as_ptr(), bytes.as_mut_ptr(), bytes.len());
            bytes
        }
    }

    /// A sequence whose draws and rollbacks equal the saved one's. Refuses bytes that are damaged,
    /// or were saved under other settings.
    pub fn restore(sampler: &Sampler, bytes: &[u8]) -> Result<Self> {
        // SAFETY: the sampler is alive, and the bytes are only read.
        let raw = make(|error| unsafe {
            sys::tokdraw_sequence_restore(sampler.raw.as_ptr(), bytes.as_ptr(), bytes.len(), error)
        })?;
        Ok(Sequence { raw, room: sampler.room })
    }

    /// Replaces the sampler's `seed` and `choice_index`, so one sampler can serve many requests.
    pub fn set_seed(&mut self, seed: u64, choice_index: u32) {
        // SAFETY: the object is ours alone.
        unsafe { sys::tokdraw_sequence_set_seed(self.raw.as_ptr(), seed, choice_index) }
    }

    /// Advances by a drawn token, and applies the stop rules.
    pub fn accept(&mut self, draw: &Draw) -> Result<()> {
        // SAFETY: the object is ours alone, and the library wrote the result.
        check(|error| unsafe {
            sys::tokdraw_accept(self.raw.as_ptr(), draw.token(), &draw.raw, error)
        })
    }

    /// Advances by any token. Mirostat and adaptive-p do not move.
    pub fn force(&mut self, token: u32) -> Result<()> {
        // SAFETY: the object is ours alone, and the result may be NULL.
        check(|error| unsafe { sys::tokdraw_accept(self.raw.as_ptr(), token, ptr::null(), error) })
    }

    /// Takes back the last `count` tokens and all that they did. The same logits then give the same
    /// tokens again.
    pub fn rollback(&mut self, count: usize) -> Result<()> {
        // SAFETY: the object is ours alone.
        check(|error| unsafe { sys::tokdraw_rollback(self.raw.as_ptr(), count, error) })
    }

    /// A rollback after which the noise is fresh, to try again because of what was drawn.
    pub fn backtrack(&mut self, count: usize) -> Result<()> {
        // SAFETY: the object is ours alone.
        check(|error| unsafe { sys::tokdraw_backtrack(self.raw.as_ptr(), count, error) })
    }

    /// Finishes for the caller's own reason, and releases the text held back.
    pub fn finish(&mut self) {
        // SAFETY: the object is ours alone.
        unsafe { sys::tokdraw_finish(self.raw.as_ptr()) }
    }

    /// Its pointers hold until the sequence next changes, so for as long as `self` is borrowed.
    fn info(&self) -> sys::SequenceInfo {
        let mut info =
            sys::SequenceInfo { size: size_of::<sys::SequenceInfo>(), ..Default::default() };
        // SAFETY: the struct says its size.
        unsafe { sys::tokdraw_sequence_get_info(self.raw.as_ptr(), &mut info) };
        info
    }

    /// The seed in use, also when the system chose it.
    pub fn seed(&self) -> u64 {
        self.info().seed
    }

    /// `position_offset`, plus the prompt's tokens and the output's.
    pub fn position(&self) -> u64 {
        self.info().position
    }

    /// The prompt's tokens.
    pub fn prompt(&self) -> &[u32] {
        let info = self.info();
        // SAFETY: see `info`.
        unsafe { sys::slice(info.prompt, info.prompt_count) }
    }

    /// The accepted tokens.
    pub fn output(&self) -> &[u32] {
        let info = self.info();
        // SAFETY: see `info`.
        unsafe { sys::slice(info.output, info.output_count) }
    }

    /// The text that is safe to show. Accepting only adds to it, so a delta is what lies past the
    /// length last seen.
    pub fn text(&self) -> &str {
        let info = self.info();
        // SAFETY: see `info`. The library promises UTF-8, and a check at each step would be quadratic.
        unsafe { std::str::from_utf8_unchecked(sys::slice(info.text, info.text_length)) }
    }

    /// The byte of the text at which output token `index` starts, or the text's length if that
    /// token is held back, cut off or absent.
    pub fn text_offset(&self, index: usize) -> usize {
        // SAFETY: the object is alive.
        unsafe { sys::tokdraw_sequence_text_offset(self.raw.as_ptr(), index) }
    }

    /// Why it finished, if it has.
    pub fn finished(&self) -> Option<Finish<'_>> {
        let info = self.info();
        Some(match info.finish_reason {
            0 => return None,
            2 => Finish::Length,
            3 => Finish::Caller,
            4 => Finish::Repetition,
            _ if !info.stop_string.is_null() => {
                // SAFETY: see `info`.
                Finish::StopString(unsafe { sys::slice(info.stop_string, info.stop_string_length) })
            }
            _ => u32::try_from(info.stop_token).map_or(Finish::Stop, Finish::StopToken),
        })
    }
}
