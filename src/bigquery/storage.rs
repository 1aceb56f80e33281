//! A result table, read as Arrow over the Storage Read API's parallel streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use gcp_bigquery_client::google::cloud::bigquery::storage::v1::arrow_serialization_options::CompressionCodec;
use gcp_bigquery_client::google::cloud::bigquery::storage::v1::big_query_read_client::BigQueryReadClient;
use gcp_bigquery_client::google::cloud::bigquery::storage::v1::read_session::table_read_options::OutputFormatSerializationOptions as Format;
use gcp_bigquery_client::google::cloud::bigquery::storage::v1::{
    ArrowSerializationOptions, CreateReadSessionRequest, DataFormat, ReadRowsRequest, ReadRowsResponse, ReadSession,
    read_rows_response, read_session,
};
use gcp_bigquery_client::model::table_reference::TableReference;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Streaming};
use tracing::Instrument;

use super::api::{Api, USER_AGENT, USER_PROJECT_HEADER};
use super::error::{ApiError, Cause};
use super::queue::BatchQueue;
use super::result_schema::ResultSchema;
use super::timeouts::{CONNECT_TIMEOUT, FIRST_ANSWER_TIMEOUT, READ_TIMEOUT, RETRY_DEADLINE};
use crate::model::{Batch, BigQuerySettings, Error, ReadMode, Result};
use crate::retry::{RetryPolicy, scaled};

const DEFAULT_ENDPOINT: &str = "https://bigquerystorage.googleapis.com";
const MAX_STREAMS_PER_QUERY: i32 = 4;
/// A response holds up to 128 MB of rows. The rest is for its other fields.
const MAX_MESSAGE_BYTES: usize = 129 << 20;
/// The HTTP/2 flow control window of a stream, which limits what is buffered while nobody reads it.
const STREAM_WINDOW: u32 = 1 << 20;
/// This must exceed the sum of the streams' windows, or stalled streams would block the others on the connection.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// With HTTP/2's default of 16 KiB, every batch would take dozens of reads and wake-ups.
const MAX_FRAME_BYTES: u32 = STREAM_WINDOW;
/// The memory to reserve for a stream's first batch. Each later batch is assumed to be as large as the one before.
const FIRST_BATCH_BYTES: usize = 2 << 20;

/// The Storage Read client of one run.
#[derive(Clone)]
pub(super) struct StorageReader {
    client: BigQueryReadClient<Channel>,
    api: Arc<Api>,
    /// Storage Read has an address of its own, which may be wrong although REST works.
    retries: Arc<RetryPolicy>,
    /// The project that read sessions are billed to, as `projects/ID`.
    parent: String,
}

/// How reading a session ended, short of an error that fails the query.
pub(super) enum SessionOutcome {
    Read,
    /// A stream failed for good. From [`StorageReader::read`] this also means that no row was delivered, so the result can
    /// still be read in another way.
    Unreadable(ApiError),
}

impl StorageReader {
    /// `None` if results are to be read by REST. Must be called inside the runtime.
    pub(super) fn new(settings: &BigQuerySettings, api: Arc<Api>) -> Result<Option<Self>> {
        if settings.read == ReadMode::Rest {
            return Ok(None);
        }
        let url = match &settings.storage_endpoint {
            Some(url) => url.as_str(),
            // Jobs run somewhere else, such as an emulator, so Google does not have their results.
            None if settings.endpoint.is_some() => return Ok(None),
            None => DEFAULT_ENDPOINT,
        };
        let channel = channel(url).map_err(|error| {
            Error::config(format!("cannot set up the Storage Read client for {url}"))
                .detail(ApiError::with_sources(Cause::Other, &error).detail)
                .remedy("check `storage_endpoint` under [bigquery], and that the system has CA certificates")
        })?;
        let client = BigQueryReadClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let retries = Arc::new(RetryPolicy::new(RETRY_DEADLINE));
        Ok(Some(Self { client, api, retries, parent: format!("projects/{}", settings.billing_project) }))
    }

    /// Creates a read session on a job's result table, for the columns with these names. No name means every column.
    pub(super) async fn open(
        &self,
        table: Option<&TableReference>,
        selected_fields: Vec<String>,
    ) -> Result<ReadSession, ApiError> {
        let table = table.ok_or_else(|| ApiError::new(Cause::Other, "the job names no result table"))?;
        let table = format!("projects/{}/datasets/{}/tables/{}", table.project_id, table.dataset_id, table.table_id);
        let lz4 = ArrowSerializationOptions { buffer_compression: CompressionCodec::Lz4Frame.into() };
        let options = read_session::TableReadOptions {
            selected_fields,
            output_format_serialization_options: Some(Format::ArrowSerializationOptions(lz4)),
            ..Default::default()
        };
        let session = ReadSession {
            table: table.clone(),
            data_format: DataFormat::Arrow.into(),
            read_options: Some(options),
            ..Default::default()
        };
        let message = CreateReadSessionRequest {
            parent: self.parent.clone(),
            read_session: Some(session),
            max_stream_count: MAX_STREAMS_PER_QUERY,
            ..Default::default()
        };
        self.retries
            .retry(|| async {
                let request = self.request(message.clone(), "read_session.table", &table).await?;
                Ok(self.with_timeout(self.client.clone().create_read_session(request)).await?.into_inner())
            })
            .await
    }

    /// Reads every stream of the session into the queue. Each stream is a task, so that decoding runs in parallel.
    pub(super) async fn read(
        &self,
        session: ReadSession,
        result_schema: Arc<ResultSchema>,
        queue: &Arc<BatchQueue>,
    ) -> Result<SessionOutcome> {
        let schema = match session.schema {
            Some(read_session::Schema::ArrowSchema(schema)) => schema.serialized_schema,
            _ => Vec::new(),
        };
        let has_delivered = Arc::new(AtomicBool::new(false));
        let mut streams = JoinSet::new();
        for stream in session.streams {
            let decoder = BatchDecoder::new(schema.clone(), result_schema.clone())?;
            let task = self.clone().read_stream(stream.name, decoder, queue.clone(), has_delivered.clone());
            streams.spawn(task.in_current_span());
        }
        while let Some(ended) = streams.join_next().await {
            let SessionOutcome::Unreadable(error) = ended.map_err(undecodable)?? else { continue };
            // Only when every stream has stopped is it certain that none of them delivers a row.
            streams.shutdown().await;
            if has_delivered.load(Ordering::Relaxed) {
                return Err(error.of_finished_result().into());
            }
            return Ok(SessionOutcome::Unreadable(error));
        }
        Ok(SessionOutcome::Read)
    }

    /// Reads one stream to its end. If the stream breaks, it is reopened at the first row that was not delivered.
    async fn read_stream(
        self,
        name: String,
        mut decoder: BatchDecoder,
        queue: Arc<BatchQueue>,
        has_delivered: Arc<AtomicBool>,
    ) -> Result<SessionOutcome> {
        let _stream_permit = queue.memory.reserve_stream().await;
        let mut stream = None;
        let mut offset = 0;
        let mut batch_bytes = FIRST_BATCH_BYTES;
        let mut backoff = None;
        loop {
            let mut permit = queue.memory.reserve_batch(batch_bytes).await;
            let message = match self.receive(&mut stream, &name, offset).await {
                Ok(Some(message)) => message,
                Ok(None) => return Ok(SessionOutcome::Read),
                Err(error) => {
                    stream = None;
                    // Let other streams use the memory while this one waits.
                    drop(permit);
                    let backoff = backoff.get_or_insert_with(|| self.retries.backoff());
                    if let Err(error) = backoff.wait_to_retry(error).await {
                        return Ok(SessionOutcome::Unreadable(error));
                    }
                    continue;
                }
            };
            let Some(read_rows_response::Rows::ArrowRecordBatch(batch)) = message.rows else { continue };
            let Some(rows) = decoder.decode(batch.serialized_record_batch)? else { continue };
            if rows.num_rows() == 0 {
                continue;
            }
            offset += rows.num_rows() as i64;
            // The stream has made progress, so its next failure gets a new retry deadline.
            backoff = None;
            self.retries.note_success();
            has_delivered.store(true, Ordering::Relaxed);
            batch_bytes = Batch::bytes_of(&rows);
            permit.lease.resize(batch_bytes);
            queue.push(rows, permit)?;
        }
    }

    /// Receives the next message, or `None` at the end of the stream. If `stream` is `None`, it is opened at `offset`.
    async fn receive(
        &self,
        stream: &mut Option<Streaming<ReadRowsResponse>>,
        name: &str,
        offset: i64,
    ) -> Result<Option<ReadRowsResponse>, ApiError> {
        let stream = match stream {
            Some(open) => open,
            None => {
                let message = ReadRowsRequest { read_stream: name.to_owned(), offset };
                let request = self.request(message, "read_stream", name).await?;
                let response = self.with_timeout(self.client.clone().read_rows(request)).await?;
                stream.insert(response.into_inner())
            }
        };
        self.with_timeout(stream.message()).await
    }

    async fn with_timeout<T>(&self, call: impl Future<Output = Result<T, tonic::Status>>) -> Result<T, ApiError> {
        let limit = if self.retries.is_worth_waiting_for() { scaled(READ_TIMEOUT) } else { FIRST_ANSWER_TIMEOUT };
        match timeout(limit, call).await {
            Ok(response) => Ok(response?),
            Err(_) => Err(ApiError::new(Cause::Unreachable, "Storage Read did not answer")),
        }
    }

    /// Adds the headers to a message. Google routes the call to the table's region by the `resource` that they name.
    async fn request<T>(&self, message: T, field: &str, resource: &str) -> Result<Request<T>, ApiError> {
        let value = |text: &str| {
            AsciiMetadataValue::try_from(text).map_err(|error| ApiError::with_sources(Cause::Other, &error))
        };
        let route = form_urlencoded::Serializer::new(String::new()).append_pair(field, resource).finish();
        let mut request = Request::new(message);
        request.metadata_mut().insert("x-goog-request-params", value(&route)?);
        if let Some(project) = self.api.user_project() {
            request.metadata_mut().insert(USER_PROJECT_HEADER, value(project)?);
        }
        if let Some(token) = self.api.tokens.get().await? {
            let mut bearer = value(&format!("Bearer {}", token.expose()))?;
            bearer.set_sensitive(true);
            request.metadata_mut().insert("authorization", bearer);
        }
        Ok(request)
    }
}

fn channel(url: &str) -> Result<Channel, tonic::transport::Error> {
    let mut endpoint = Endpoint::from_shared(url.to_owned())?
        .user_agent(USER_AGENT)?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(Duration::from_secs(30))
        .max_frame_size(MAX_FRAME_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    if endpoint.uri().scheme_str() == Some("https") {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    Ok(endpoint.connect_lazy())
}

/// Decodes the Arrow IPC messages of one stream. An uncompressed batch reuses its message's buffer, without a copy.
pub(super) struct BatchDecoder {
    ipc: StreamDecoder,
    result_schema: Arc<ResultSchema>,
}

impl BatchDecoder {
    pub(super) fn new(schema: Vec<u8>, result_schema: Arc<ResultSchema>) -> Result<Self> {
        let mut decoder = Self { ipc: StreamDecoder::new(), result_schema };
        decoder.decode(schema)?;
        Ok(decoder)
    }

    /// Returns `None` for a message that holds no batch, such as the schema.
    pub(super) fn decode(&mut self, message: Vec<u8>) -> Result<Option<RecordBatch>> {
        let batch = self.ipc.decode(&mut Buffer::from_vec(message)).map_err(undecodable)?;
        // Fail on a truncated message, or the decoder would complete it with the bytes of the next one.
        self.ipc.finish().map_err(undecodable)?;
        let Some(batch) = batch else { return Ok(None) };
        Ok(Some(self.result_schema.batch_from_storage(&batch)?))
    }
}

fn undecodable(error: impl std::fmt::Display) -> Error {
    Error::unavailable("Storage Read sent a batch that cannot be decoded")
        .detail(error)
        .remedy("run again; if it stays so, set `read = \"rest\"` under [bigquery]")
}
