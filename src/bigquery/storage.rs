//! A result table, read as Arrow over the Storage Read API's parallel streams.

use std::sync::Arc;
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
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Streaming};

use super::api::{Api, USER_AGENT, USER_PROJECT};
use super::conform::Layout;
use super::fault::{Backoff, CONNECT_TIMEOUT, Cause, Fault, SILENCE, repeat};
use super::job::Finished;
use super::rows::Queue;
use crate::model::{Batch, BigQuerySettings, Error, ReadMode, Result};

const GOOGLE: &str = "https://bigquerystorage.googleapis.com";
const STREAMS_A_QUERY: i32 = 4;
/// 128 MB of rows, and their envelope.
const MAX_MESSAGE_BYTES: usize = 129 << 20;
/// What a stream that is not being read can pile up.
const STREAM_WINDOW: u32 = 1 << 20;
/// Above the sum of the streams' windows, or stalled streams would block the others on the connection.
const CONNECTION_WINDOW: u32 = 1 << 30;
const FIRST_BATCH_GUESS: usize = 2 << 20;
/// A throttled stream may be quiet for longer than a call.
const STREAM_SILENCE: Duration = Duration::from_secs(55);

#[derive(Clone)]
pub(super) struct Storage {
    client: BigQueryReadClient<Channel>,
    api: Arc<Api>,
    parent: String,
}

impl Storage {
    /// `None` if results are to be read by REST. Must be called inside the runtime.
    pub(super) fn new(settings: &BigQuerySettings, api: Arc<Api>) -> Result<Option<Self>> {
        // Whoever points REST elsewhere does not mean results to be asked of Google.
        let url = settings.storage_endpoint.as_deref().or(settings.endpoint.is_none().then_some(GOOGLE));
        let Some(url) = url.filter(|_| settings.read != ReadMode::Rest) else { return Ok(None) };
        let channel = channel(url).map_err(|error| {
            Error::config(format!("cannot set up the Storage Read client for {url}"))
                .detail(Fault::caused(Cause::Other, &error).detail)
                .remedy("check `storage_endpoint` under [bigquery], and that the system has CA certificates")
        })?;
        let client = BigQueryReadClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Some(Self { client, api, parent: format!("projects/{}", settings.billing_project) }))
    }

    pub(super) async fn open(&self, job: &Finished) -> Result<ReadSession, Fault> {
        let table = job.table.as_ref().ok_or_else(|| Fault::new(Cause::Other, "the job names no result table"))?;
        let table = format!("projects/{}/datasets/{}/tables/{}", table.project_id, table.dataset_id, table.table_id);
        let lz4 = ArrowSerializationOptions { buffer_compression: CompressionCodec::Lz4Frame.into() };
        let options = read_session::TableReadOptions {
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
            max_stream_count: STREAMS_A_QUERY,
            ..Default::default()
        };
        repeat(|| async {
            let request = self.request(message.clone(), "read_session.table", &table).await?;
            Ok(within(SILENCE, self.client.clone().create_read_session(request)).await?.into_inner())
        })
        .await
    }

    /// Each stream is a task of its own, so that decoding runs in parallel.
    pub(super) async fn read(&self, session: ReadSession, layout: Arc<Layout>, queue: &Arc<Queue>) -> Result<()> {
        let schema = match session.schema {
            Some(read_session::Schema::ArrowSchema(schema)) => schema.serialized_schema,
            _ => Vec::new(),
        };
        let mut streams = JoinSet::new();
        for stream in session.streams {
            let decoder = Decoder::new(schema.clone(), layout.clone())?;
            streams.spawn(self.clone().read_stream(stream.name, decoder, queue.clone()));
        }
        while let Some(ended) = streams.join_next().await {
            ended.map_err(undecodable)??;
        }
        Ok(())
    }

    async fn read_stream(self, name: String, mut decoder: Decoder, queue: Arc<Queue>) -> Result<()> {
        let _open = queue.share.stream().await;
        let (mut stream, mut offset, mut bytes, mut backoff) = (None, 0, FIRST_BATCH_GUESS, None);
        loop {
            let mut room = queue.share.room(bytes).await;
            let message = match self.receive(&mut stream, &name, offset).await {
                Ok(Some(message)) => message,
                Ok(None) => return Ok(()),
                Err(fault) => {
                    drop((stream.take(), room));
                    backoff.get_or_insert_with(Backoff::new).after(fault).await?;
                    continue;
                }
            };
            let Some(read_rows_response::Rows::ArrowRecordBatch(batch)) = message.rows else { continue };
            let Some(rows) = decoder.decode(batch.serialized_record_batch)? else { continue };
            if rows.num_rows() > 0 {
                (offset, bytes, backoff) = (offset + rows.num_rows() as i64, Batch::bytes_of(&rows), None);
                room.lease.resize(bytes);
                queue.push(rows, room)?;
            }
        }
    }

    /// The next message, from a stream that is opened at `offset` if need be.
    async fn receive(
        &self,
        stream: &mut Option<Streaming<ReadRowsResponse>>,
        name: &str,
        offset: i64,
    ) -> Result<Option<ReadRowsResponse>, Fault> {
        let stream = match stream {
            Some(open) => open,
            None => {
                let request =
                    self.request(ReadRowsRequest { read_stream: name.to_owned(), offset }, "read_stream", name);
                stream.insert(within(SILENCE, self.client.clone().read_rows(request.await?)).await?.into_inner())
            }
        };
        within(STREAM_SILENCE, stream.message()).await
    }

    /// Google routes a call to the table's region by the resource that its header names.
    async fn request<T>(&self, message: T, field: &str, resource: &str) -> Result<Request<T>, Fault> {
        let value =
            |text: &str| AsciiMetadataValue::try_from(text).map_err(|error| Fault::caused(Cause::Other, &error));
        let route = form_urlencoded::Serializer::new(String::new()).append_pair(field, resource).finish();
        let mut request = Request::new(message);
        request.metadata_mut().insert("x-goog-request-params", value(&route)?);
        if let Some(project) = self.api.user_project() {
            request.metadata_mut().insert(USER_PROJECT, value(project)?);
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
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    if endpoint.uri().scheme_str() == Some("https") {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    Ok(endpoint.connect_lazy())
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, tonic::Status>>) -> Result<T, Fault> {
    Ok(timeout(limit, call).await.map_err(|_| Fault::new(Cause::Unreachable, "Storage Read did not answer"))??)
}

/// Turns one stream's bare IPC messages into batches. An uncompressed batch keeps its message's memory.
pub(super) struct Decoder {
    ipc: StreamDecoder,
    layout: Arc<Layout>,
}

impl Decoder {
    pub(super) fn new(schema: Vec<u8>, layout: Arc<Layout>) -> Result<Self> {
        let mut decoder = Self { ipc: StreamDecoder::new(), layout };
        decoder.decode(schema)?;
        Ok(decoder)
    }

    pub(super) fn decode(&mut self, message: Vec<u8>) -> Result<Option<RecordBatch>> {
        let batch = self.ipc.decode(&mut Buffer::from_vec(message)).map_err(undecodable)?;
        // Half a message would otherwise be completed with the bytes of the next.
        self.ipc.finish().map_err(undecodable)?;
        batch.map(|batch| self.layout.conform(&batch)).transpose()
    }
}

fn undecodable(error: impl std::fmt::Display) -> Error {
    Error::unavailable("Storage Read sent a batch that cannot be decoded")
        .detail(error)
        .remedy("run again; if it stays so, set `read = \"rest\"` under [bigquery]")
}
