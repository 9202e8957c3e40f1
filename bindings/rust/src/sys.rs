//! What the crate uses of tokdraw.h. Tokens are `u32` here: one past `i32::MAX` arrives as a
//! negative id, which the library treats as it does any other outside the vocabulary.

use crate::{Edit, ErrorKind, Logprob, Result};
use std::ffi::{c_char, c_int, c_void, CStr, CString};

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}
opaque!(Params, Vocab, Sampler, Sequence, Context);

/// Declares the structs, and C assertions that the header lays them out alike.
macro_rules! structs {
    ($($name:ident = $c_name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug)]
            pub struct $name { $(pub $field: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: the fields are numbers, booleans and raw pointers.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        fn layout_assertions() -> String {
            use std::mem::{offset_of, size_of};
            [$($(format!(
                "_Static_assert(offsetof({0}, {1}) == {2} && sizeof(({0} *)0)->{1} == {3}, \"{0}.{1}\");\n",
                stringify!($c_name), stringify!($field), offset_of!($name, $field), size_of::<$type>(),
            ),)*)*].concat()
        }
    };
}

structs! {
    Error = tokdraw_error {
        code: c_int,
        message: [c_char; 508],
    }
    VocabSpec = tokdraw_vocab_spec {
        size: usize,
        token_count: usize,
        end_ids: *const u32,
        end_count: usize,
        special_ids: *const u32,
        special_count: usize,
        texts: *const *const u8,
        text_lengths: *const usize,
        drops_first_space: bool,
    }
    SequenceInfo = tokdraw_sequence_info {
        size: usize,
        seed: u64,
        choice_index: u32,
        position: u64,
        prompt: *const u32,
        prompt_count: usize,
        output: *const u32,
        output_count: usize,
        text: *const u8,
        text_length: usize,
        finish_reason: c_int,
        stop_token: i32,
        stop_string: *const u8,
        stop_string_length: usize,
        adaptive: [f64; 2],
    }
    ContextSpec = tokdraw_context_spec {
        size: usize,
        isa: *const c_char,
        threads: u32,
        no_shortcuts: bool,
    }
    Request = tokdraw_request {
        sequence: *const Sequence,
        row: usize,
        mask: *const u32,
        mask_words: usize,
        probs: *mut f32,
        logprobs: *mut f32,
        top_logprobs: *mut Logprob,
        queries: *mut Logprob,
        query_count: usize,
        statistics: bool,
        trace: *const c_void,
        trace_data: *mut c_void,
        edits: *const Edit,
        edit_count: usize,
        query_ranks: *mut u32,
        kept: *mut Logprob,
        kept_capacity: usize,
        no_draw: bool,
    }
    Outcome = tokdraw_result {
        size: usize,
        status: c_int,
        token: u32,
        logprob: f32,
        top_count: u32,
        survivors: u32,
        xtc_fired: bool,
        entropy: f64,
        position: u64,
        stamp: u64,
        adaptive: [f64; 2],
    }
    Batch = tokdraw_batch {
        size: usize,
        request_stride: usize,
        result_stride: usize,
        logits: *const c_void,
        dtype: c_int,
        rows: usize,
        columns: usize,
        row_stride: usize,
        count: usize,
        requests: *const Request,
        results: *mut Outcome,
    }
    Drafts = tokdraw_drafts {
        size: usize,
        tokens: *const u32,
        count: usize,
        probs: *const f32,
        position: u64,
    }
}

type Name = *const c_char;

extern "C" {
    pub fn tokdraw_version() -> *const c_char;
    pub fn tokdraw_results_version() -> u32;
    pub fn tokdraw_status_name(status: c_int) -> *const c_char;

    pub fn tokdraw_params_new(dialect: Name, error: *mut Error) -> *mut Params;
    pub fn tokdraw_params_free(params: *mut Params);
    pub fn tokdraw_params_set_number(
        params: *mut Params,
        name: Name,
        value: f64,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_set_integer(
        params: *mut Params,
        name: Name,
        value: i64,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_set_ids(
        params: *mut Params,
        name: Name,
        ids: *const u32,
        count: usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_set_strings(
        params: *mut Params,
        name: Name,
        strings: *const *const c_char,
        count: usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_set_text(
        params: *mut Params,
        name: Name,
        text: *const c_char,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_set_json(
        params: *mut Params,
        name: Name,
        json: *const u8,
        length: usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_begin_source(
        params: *mut Params,
        label: Name,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_load_preset(
        params: *mut Params,
        file_name: Name,
        text: *const u8,
        length: usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_params_report(params: *mut Params, error: *mut Error) -> *mut c_char;

    pub fn tokdraw_vocab_new(spec: *const VocabSpec, error: *mut Error) -> *mut Vocab;
    pub fn tokdraw_vocab_free(vocab: *mut Vocab);
    pub fn tokdraw_vocab_size(vocab: *const Vocab) -> usize;
    pub fn tokdraw_vocab_text(vocab: *const Vocab, token: u32, length: *mut usize) -> *const u8;

    pub fn tokdraw_sampler_new(
        params: *const Params,
        vocab: *const Vocab,
        error: *mut Error,
    ) -> *mut Sampler;
    pub fn tokdraw_sampler_free(sampler: *mut Sampler);
    pub fn tokdraw_sampler_warning(sampler: *const Sampler, index: usize) -> *const c_char;
    pub fn tokdraw_sampler_is_greedy(sampler: *const Sampler) -> bool;
    pub fn tokdraw_sampler_top_logprobs(sampler: *const Sampler) -> i32;

    pub fn tokdraw_sequence_new(
        sampler: *const Sampler,
        prompt: *const u32,
        count: usize,
        error: *mut Error,
    ) -> *mut Sequence;
    pub fn tokdraw_sequence_clone(
        sequence: *const Sequence,
        choice_index: u32,
        error: *mut Error,
    ) -> *mut Sequence;
    pub fn tokdraw_sequence_free(sequence: *mut Sequence);
    pub fn tokdraw_sequence_append_prompt(
        sequence: *mut Sequence,
        tokens: *const u32,
        count: usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_sequence_next_turn(
        sequence: *mut Sequence,
        tokens: *const u32,
        count: usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_sequence_set_sampler(
        sequence: *mut Sequence,
        sampler: *const Sampler,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_sequence_save(
        sequence: *const Sequence,
        bytes: *mut u8,
        capacity: usize,
    ) -> usize;
    pub fn tokdraw_sequence_restore(
        sampler: *const Sampler,
        bytes: *const u8,
        length: usize,
        error: *mut Error,
    ) -> *mut Sequence;
    pub fn tokdraw_sequence_text_offset(sequence: *const Sequence, index: usize) -> usize;
    pub fn tokdraw_sequence_set_seed(sequence: *mut Sequence, seed: u64, choice_index: u32);
    pub fn tokdraw_sequence_get_info(sequence: *const Sequence, info: *mut SequenceInfo);
    pub fn tokdraw_accept(
        sequence: *mut Sequence,
        token: u32,
        result: *const Outcome,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_rollback(sequence: *mut Sequence, count: usize, error: *mut Error) -> c_int;
    pub fn tokdraw_backtrack(sequence: *mut Sequence, count: usize, error: *mut Error) -> c_int;
    pub fn tokdraw_finish(sequence: *mut Sequence);

    pub fn tokdraw_context_new(spec: *const ContextSpec, error: *mut Error) -> *mut Context;
    pub fn tokdraw_context_free(context: *mut Context);
    pub fn tokdraw_context_isa(context: *const Context) -> *const c_char;
    pub fn tokdraw_sample(context: *mut Context, batch: *const Batch, error: *mut Error) -> c_int;
    pub fn tokdraw_verify(
        context: *mut Context,
        sequence: *mut Sequence,
        batch: *const Batch,
        drafts: *const Drafts,
        accepted: *mut usize,
        error: *mut Error,
    ) -> c_int;
    pub fn tokdraw_guide(
        context: *mut Context,
        cond: *const c_void,
        uncond: *const c_void,
        dtype: c_int,
        count: usize,
        scale: f64,
        guided: *mut f32,
        error: *mut Error,
    ) -> c_int;
}

pub fn terminated(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| crate::Error::new(ErrorKind::BadInput, format!("{text:?} holds a NUL")))
}

/// # Safety
/// `text` is terminated, and lasts for `'a`.
pub unsafe fn text<'a>(text: *const c_char) -> &'a str {
    CStr::from_ptr(text).to_str().expect("the library writes UTF-8")
}

/// # Safety
/// Unless `count` is 0, `items` points to as many, which last for `'a`.
pub unsafe fn slice<'a, T>(items: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        _ => std::slice::from_raw_parts(items, count),
    }
}

#[test]
fn the_structs_match_the_header() {
    use std::io::Write;
    use std::process::{Command, Stdio};
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/tokdraw.h");
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-include", header, "-x", "c", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(layout_assertions().as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
