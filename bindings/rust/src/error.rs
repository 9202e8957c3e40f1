use crate::sys;
use std::ffi::c_int;
use std::fmt;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

/// The result of a call that can fail. A failed call leaves its arguments as they were.
pub type Result<T> = std::result::Result<T, Error>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting's name or value.
    BadParameter,
    /// Any other argument.
    BadInput,
    /// The row holds a NaN, and `nan` is `"error"`.
    NanLogits,
    /// Every token of the row is banned.
    NoTokenAllowed,
    /// Past a documented limit.
    Limit,
    /// Memory ran out.
    NoMemory,
    /// The sequence has finished.
    Finished,
    /// The draw was made for another state of the sequence.
    StaleResult,
    /// This machine lacks the instruction set or the threads.
    Unavailable,
}

/// A failure, which displays as a sentence that names its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// For a program to act on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into() }
    }

    pub(crate) fn of_status(status: c_int, message: impl Into<String>) -> Self {
        let kind = match status {
            1 => ErrorKind::BadParameter,
            3 => ErrorKind::NanLogits,
            4 => ErrorKind::NoTokenAllowed,
            5 => ErrorKind::Limit,
            6 => ErrorKind::NoMemory,
            7 => ErrorKind::Finished,
            8 => ErrorKind::StaleResult,
            9 => ErrorKind::Unavailable,
            _ => ErrorKind::BadInput,
        };
        Error::new(kind, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Makes a C call that returns a status.
pub(crate) fn check(call: impl FnOnce(*mut sys::Error) -> c_int) -> Result<()> {
    let mut error = MaybeUninit::<sys::Error>::zeroed();
    if call(error.as_mut_ptr()) == 0 {
        return Ok(());
    }
    // SAFETY: any bytes are a sys::Error, and the library terminates the message.
    unsafe {
        let error = error.assume_init_ref();
        let message = std::ffi::CStr::from_ptr(error.message.as_ptr());
        Err(Error::of_status(error.code, message.to_string_lossy()))
    }
}

/// Makes a C call that returns NULL on failure.
pub(crate) fn make<T>(call: impl FnOnce(*mut sys::Error) -> *mut T) -> Result<NonNull<T>> {
    let mut made = None;
    check(|error| {
        made = NonNull::new(call(error));
        made.is_none().into()
    })?;
    Ok(made.expect("check passed"))
}
