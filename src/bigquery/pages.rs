//! A finished job's result, page by page over REST.

use super::api::Api;
use super::error::{ApiError, Cause};
use super::job::FinishedJob;
use super::queue::row_count_mismatch;
use super::rest_value::RestValue;
use super::wire::Page;
use crate::model::Result;

/// The first page arrives with the poll that finds the job complete. No memory is reserved for it, so it is small.
pub(super) const FIRST_PAGE_ROWS: usize = 500;
/// Later pages ask for as many rows as make about this much JSON.
pub(super) const PAGE_BYTES: usize = 4 << 20;
const MAX_EMPTY_PAGES_IN_A_ROW: u32 = 100;

/// Reads the pages in order, and checks that they add up to the job's row count.
pub(super) struct PageReader<'a> {
    api: &'a Api,
    job: FinishedJob,
    position: Position,
    /// How many rows to ask for next.
    page_rows: usize,
    received: u64,
    /// How many pages in a row were empty. A limit on it stops a server that would page for ever.
    empty_pages: u32,
}

/// Where the next page comes from.
enum Position {
    /// The page that came with the finished job.
    FirstPage,
    /// A request without a page token, which starts at the first row.
    Restart,
    /// A request with this page token.
    Token(String),
    End,
}

impl<'a> PageReader<'a> {
    pub(super) fn new(api: &'a Api, job: FinishedJob) -> Self {
        // A first page that was requested with zero rows may come without a token, although there are rows to read.
        let has_unread_rows = job.first_page.rows.is_empty() && job.total_rows > 0;
        let must_restart = has_unread_rows && next_page_token(&job.first_page).is_none();
        let position = if must_restart { Position::Restart } else { Position::FirstPage };
        Self { api, job, position, page_rows: FIRST_PAGE_ROWS, received: 0, empty_pages: 0 }
    }

    /// Whether the next call of [`Self::next`] downloads a page.
    pub(super) fn will_fetch(&self) -> bool {
        matches!(self.position, Position::Restart | Position::Token(_))
    }

    /// The rows of the next page, which may be empty. Returns `None` only after every row has been returned.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<RestValue>>> {
        let total_rows = self.job.total_rows;
        let page = match &self.position {
            Position::FirstPage => std::mem::take(&mut self.job.first_page),
            Position::Restart => self.fetch(None).await?,
            Position::Token(token) => self.fetch(Some(token)).await?,
            Position::End if self.received == total_rows => return Ok(None),
            Position::End => return Err(row_count_mismatch(self.received, total_rows)),
        };
        self.position = match next_page_token(&page) {
            Some(token) => Position::Token(token),
            None => Position::End,
        };
        self.received += page.rows.len() as u64;
        self.empty_pages = if page.rows.is_empty() { self.empty_pages + 1 } else { 0 };
        if self.received > total_rows || self.empty_pages > MAX_EMPTY_PAGES_IN_A_ROW {
            return Err(row_count_mismatch(self.received, total_rows));
        }
        if !page.rows.is_empty() {
            let row_bytes = page.bytes / page.rows.len();
            self.page_rows = PAGE_BYTES.div_ceil(row_bytes.max(1));
        }
        Ok(Some(page.rows))
    }

    async fn fetch(&self, token: Option<&str>) -> Result<Page, ApiError> {
        self.api
            .retries
            .retry(|| async {
                let page = self.api.get_query_results(&self.job.reference, token, self.page_rows).await;
                let page = page.map_err(ApiError::of_finished_result)?;
                if !page.job_complete {
                    return Err(ApiError::new(Cause::Transient, "a finished job is reported as still running"));
                }
                Ok(page)
            })
            .await
    }
}

fn next_page_token(page: &Page) -> Option<String> {
    page.page_token.clone().filter(|token| !token.is_empty())
}
