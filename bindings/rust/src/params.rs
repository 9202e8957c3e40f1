use crate::error::{check, make};
use crate::{sys, Result};
use std::ptr::{self, NonNull};

/// A builder for settings. With nothing set, tokdraw samples the plain softmax.
///
/// The setters take a parameter's name or a synonym, and check the name and the value's type.
/// [`Sampler::new`](crate::Sampler::new) checks ranges and combinations.
#[derive(Debug)]
pub struct Params(pub(crate) NonNull<sys::Params>);

// SAFETY: the C object belongs to no thread.
unsafe impl Send for Params {}
// SAFETY: the library lets threads share a const argument.
unsafe impl Sync for Params {}

impl Drop for Params {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { sys::tokdraw_params_free(self.0.as_ptr()) }
    }
}

/// Calls a setter with the object, a name, the given arguments and an error.
macro_rules! set {
    ($params:ident, $function:ident, $name:expr $(, $argument:expr)*) => {{
        // SAFETY: the object is ours alone, and the arguments outlive the call, which copies them.
        check(|error| unsafe { sys::$function($params.0.as_ptr(), $name, $($argument,)* error) })?;
        Ok($params)
    }};
}

impl Params {
    /// Settings with tokdraw's own meaning.
    pub fn new() -> Result<Self> {
        // SAFETY: the dialect may be NULL.
        make(|error| unsafe { sys::tokdraw_params_new(ptr::null(), error) }).map(Params)
    }

    /// Settings with the meaning that they have in another engine, such as `"vllm"`.
    pub fn in_dialect(dialect: &str) -> Result<Self> {
        let dialect = sys::terminated(dialect)?;
        // SAFETY: the string is terminated.
        make(|error| unsafe { sys::tokdraw_params_new(dialect.as_ptr(), error) }).map(Params)
    }

    /// Sets a number.
    pub fn number(&mut self, name: &str, value: f64) -> Result<&mut Self> {
        let name = sys::terminated(name)?;
        set!(self, tokdraw_params_set_number, name.as_ptr(), value)
    }

    /// Sets an integer, or a boolean as 0 or 1.
    pub fn integer(&mut self, name: &str, value: i64) -> Result<&mut Self> {
        let name = sys::terminated(name)?;
        set!(self, tokdraw_params_set_integer, name.as_ptr(), value)
    }

    /// Sets a list of tokens.
    pub fn ids(&mut self, name: &str, ids: &[u32]) -> Result<&mut Self> {
        let name = sys::terminated(name)?;
        set!(self, tokdraw_params_set_ids, name.as_ptr(), ids.as_ptr(), ids.len())
    }

    /// Sets a list of strings.
    pub fn strings(&mut self, name: &str, strings: &[&str]) -> Result<&mut Self> {
        let name = sys::terminated(name)?;
        let strings =
            strings.iter().map(|text| sys::terminated(text)).collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = strings.iter().map(|text| text.as_ptr()).collect();
        set!(self, tokdraw_params_set_strings, name.as_ptr(), pointers.as_ptr(), pointers.len())
    }

    /// Sets a value as a person types it: `0.9`, `true`, `top_k,top_p`, or JSON for a nested one.
    pub fn text(&mut self, name: &str, text: &str) -> Result<&mut Self> {
        let (name, text) = (sys::terminated(name)?, sys::terminated(text)?);
        set!(self, tokdraw_params_set_text, name.as_ptr(), text.as_ptr())
    }

    /// Sets each member of a JSON object.
    pub fn json(&mut self, object: &str) -> Result<&mut Self> {
        set!(self, tokdraw_params_set_json, ptr::null(), object.as_ptr(), object.len())
    }

    /// Starts a source of settings, which overrides the earlier ones.
    pub fn begin_source(&mut self, label: &str) -> Result<&mut Self> {
        let label = sys::terminated(label)?;
        set!(self, tokdraw_params_begin_source, label.as_ptr())
    }

    /// Loads the bytes of a preset, JSON or an Ollama Modelfile. The name labels it and helps to
    /// tell its kind; no file is opened.
    pub fn preset(&mut self, file_name: &str, bytes: &[u8]) -> Result<&mut Self> {
        let name = sys::terminated(file_name)?;
        set!(self, tokdraw_params_load_preset, name.as_ptr(), bytes.as_ptr(), bytes.len())
    }

    /// JSON that says what the settings became, with the stages' order and any warnings.
    pub fn report(&mut self) -> Result<&str> {
        // SAFETY: the object is ours alone.
        let report = make(|error| unsafe { sys::tokdraw_params_report(self.0.as_ptr(), error) })?;
        // SAFETY: the text lasts until the next call on the object, which the borrow holds off.
        Ok(unsafe { sys::text(report.as_ptr()) })
    }
}
