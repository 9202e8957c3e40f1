use crate::error::{check, make};
use crate::sampler::Room;
use crate::{sys, Draw, Error, ErrorKind, Logit, Request, Result, Rows, Scores, Sequence};
use std::mem::size_of;
use std::ptr::{self, NonNull};

/// A drafter's tokens, for [`Context::verify`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Drafts<'a> {
    /// The drafted tokens.
    pub tokens: &'a [u32],
    /// `None` verifies by matching, which gives exactly the tokens of plain decoding. Otherwise the
    /// drafter's distributions, a row for each token, for rejection sampling.
    pub probs: Option<&'a [f32]>,
    /// With `probs`, the drafter's position at the first draft. It must equal the sequence's.
    pub position: u64,
}

/// The arrays behind a C batch.
#[derive(Default)]
struct Batch {
    requests: Vec<sys::Request>,
    results: Vec<sys::Outcome>,
    scores: Vec<Scores>,
}

impl Batch {
    fn push(
        &mut self,
        sequence: *const sys::Sequence,
        room: Room,
        request: &mut Request,
    ) -> Result<()> {
        let mut scores = Scores::blank();
        self.requests.push(request.prepare(sequence, room, &mut scores)?);
        self.results.push(scores.raw);
        self.scores.push(scores);
        Ok(())
    }

    fn over<T: Logit>(&mut self, rows: Rows<T>) -> sys::Batch {
        sys::Batch {
            size: size_of::<sys::Batch>(),
            request_stride: size_of::<sys::Request>(),
            result_stride: size_of::<sys::Outcome>(),
            logits: rows.logits.as_ptr().cast(),
            dtype: T::DTYPE,
            rows: rows.rows,
            columns: rows.columns,
            row_stride: 0,
            count: self.requests.len(),
            requests: self.requests.as_ptr(),
            results: self.results.as_mut_ptr(),
        }
    }

    fn into_scores(self) -> impl Iterator<Item = Scores> {
        self.scores.into_iter().zip(self.results).map(|(mut scores, result)| {
            scores.raw = result;
            scores
        })
    }
}

/// Scratch memory and worker threads. Nothing about a context changes a token.
#[derive(Debug)]
pub struct Context(NonNull<sys::Context>);

// SAFETY: the C object belongs to no thread.
unsafe impl Send for Context {}
// SAFETY: the library lets threads share a const argument.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { sys::tokdraw_context_free(self.0.as_ptr()) }
    }
}

impl Context {
    /// One thread, and the best instruction set.
    pub fn new() -> Result<Self> {
        Context::with(1, None)
    }

    /// `threads` share a batch's rows, the caller's included. `isa` is such as `"scalar"`.
    pub fn with(threads: u32, isa: Option<&str>) -> Result<Self> {
        let isa = isa.map(sys::terminated).transpose()?;
        let spec = sys::ContextSpec {
            size: size_of::<sys::ContextSpec>(),
            isa: isa.as_ref().map_or(ptr::null(), |name| name.as_ptr()),
            threads,
            no_shortcuts: false,
        };
        // SAFETY: the spec and its string outlive the call.
        make(|error| unsafe { sys::tokdraw_context_new(&spec, error) }).map(Context)
    }

    /// The instruction set in use.
    pub fn isa(&self) -> &'static str {
        // SAFETY: the string is static.
        unsafe { sys::text(sys::tokdraw_context_isa(self.0.as_ptr())) }
    }

    /// Samples one row, accepts the token and returns it.
    pub fn next<T: Logit>(&mut self, sequence: &mut Sequence, logits: &[T]) -> Result<u32> {
        let draw = self.sample(sequence, logits, &mut Request::default())?;
        sequence.accept(&draw)?;
        Ok(draw.token())
    }

    /// Draws from one row, and leaves the sequence as it is.
    pub fn sample<T: Logit>(
        &mut self,
        sequence: &Sequence,
        logits: &[T],
        request: &mut Request,
    ) -> Result<Draw> {
        self.sample_batch(Rows::one(logits), [(sequence, request)])?.remove(0)
    }

    /// Draws for each request, and changes no sequence. Requests may share a row or a sequence, and
    /// may differ in sampler and vocabulary. A row fails alone; an output of the wrong length fails
    /// the call.
    pub fn sample_batch<'a, 'b: 'a, T: Logit>(
        &mut self,
        rows: Rows<T>,
        requests: impl IntoIterator<Item = (&'a Sequence, &'a mut Request<'b>)>,
    ) -> Result<Vec<Result<Draw>>> {
        Ok(self.run(rows, requests, false)?.map(|outcome| outcome.map(Draw)).collect())
    }

    /// Fills each request's outputs and draws nothing, also for a sequence that has finished.
    pub fn score_batch<'a, 'b: 'a, T: Logit>(
        &mut self,
        rows: Rows<T>,
        requests: impl IntoIterator<Item = (&'a Sequence, &'a mut Request<'b>)>,
    ) -> Result<Vec<Result<Scores>>> {
        Ok(self.run(rows, requests, true)?.collect())
    }

    /// The same for one row.
    pub fn score<T: Logit>(
        &mut self,
        sequence: &Sequence,
        logits: &[T],
        request: &mut Request,
    ) -> Result<Scores> {
        self.score_batch(Rows::one(logits), [(sequence, request)])?.remove(0)
    }

    fn run<'a, 'b: 'a, T: Logit>(
        &mut self,
        rows: Rows<T>,
        requests: impl IntoIterator<Item = (&'a Sequence, &'a mut Request<'b>)>,
        no_draw: bool,
    ) -> Result<impl Iterator<Item = Result<Scores>>> {
        let mut batch = Batch::default();
        for (sequence, request) in requests {
            batch.push(sequence.raw.as_ptr(), sequence.room, request)?;
        }
        batch.requests.iter_mut().for_each(|request| request.no_draw = no_draw);
        let raw = batch.over(rows);
        // SAFETY: all that it points to is borrowed for 'a, and each output has the room it needs.
        let mut first =
            check(|error| unsafe { sys::tokdraw_sample(self.0.as_ptr(), &raw, error) }).err();
        if batch.results.iter().all(|result| result.status == 0) {
            first.take().map_or(Ok(()), Err)?;
        }
        // The library puts only the first failure into words.
        let outcomes =
            batch.into_scores().enumerate().map(move |(index, scores)| match scores.raw.status {
                0 => Ok(scores),
                status => Err(first.take().unwrap_or_else(|| {
                    // SAFETY: the string is static.
                    let name = unsafe { sys::text(sys::tokdraw_status_name(status)) };
                    Error::of_status(status, format!("request {index} failed: {name}"))
                })),
            });
        Ok(outcomes)
    }

    /// Speculative decoding: accepts the drafts that pass and then one drawn token, or fewer at a
    /// finish, and returns them. There is one request more than there are drafts.
    pub fn verify<T: Logit>(
        &mut self,
        sequence: &mut Sequence,
        rows: Rows<T>,
        requests: &mut [Request],
        drafts: &Drafts,
    ) -> Result<Vec<Draw>> {
        let (count, tokens) = (drafts.tokens.len(), sequence.room.tokens);
        if let Some(probs) =
            drafts.probs.filter(|probs| Some(probs.len()) != count.checked_mul(tokens))
        {
            let message = format!("{} probabilities are not {count} rows of {tokens}", probs.len());
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        let drafts = sys::Drafts {
            size: size_of::<sys::Drafts>(),
            tokens: drafts.tokens.as_ptr(),
            count,
            probs: drafts.probs.map_or(ptr::null(), <[f32]>::as_ptr),
            position: drafts.position,
        };
        let mut batch = Batch::default();
        for request in requests {
            batch.push(ptr::null(), sequence.room, request)?;
        }
        let (raw, mut accepted) = (batch.over(rows), 0);
        // SAFETY: all that they point to is borrowed, and each array has the length it needs.
        check(|error| unsafe {
            sys::tokdraw_verify(
                self.0.as_ptr(),
                sequence.raw.as_ptr(),
                &raw,
                &drafts,
                &mut accepted,
                error,
            )
        })?;
        Ok(batch.into_scores().take(accepted).map(Draw).collect())
    }

    /// Classifier-free guidance: `uncond + scale * (cond - uncond)` over the rows' log-softmax.
    pub fn guide<T: Logit>(&mut self, cond: &[T], uncond: &[T], scale: f64) -> Result<Vec<f32>> {
        if cond.len() != uncond.len() {
            let message = format!("the rows have {} and {} logits", cond.len(), uncond.len());
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        let mut guided = vec![0.0; cond.len()];
        let (cond, uncond) = (cond.as_ptr().cast(), uncond.as_ptr().cast());
        // SAFETY: the three rows have one length.
        check(|error| unsafe {
            sys::tokdraw_guide(
                self.0.as_ptr(),
                cond,
                uncond,
                T::DTYPE,
                guided.len(),
                scale,
                guided.as_mut_ptr(),
                error,
            )
        })?;
        Ok(guided)
    }
}
