//! The Storage Read API.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::Schema;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use futures::stream::{BoxStream, StreamExt};
use gcp_bigquery_client::google::cloud::bigquery::storage::v1::read_session::table_read_options::OutputFormatSerializationOptions as Options;
use gcp_bigquery_client::google::cloud::bigquery::storage::v1::{
    ArrowRecordBatch, ArrowSchema, CreateReadSessionRequest, DataFormat, ReadRowsRequest, ReadRowsResponse,
    ReadSession, ReadStream, read_rows_response, read_session,
};
use tonic::Status;
use tonic::server::{Grpc, ServerStreamingService, UnaryService};
use tonic_prost::ProstCodec;

use super::{Call, Fault, Request, Service};

#[derive(Clone)]
pub(super) struct Stream {
    job: String,
    batches: Vec<RecordBatch>,
    compression: Option<CompressionType>,
}

type Messages = BoxStream<'static, Result<ReadRowsResponse, Status>>;
type Reply<T> = BoxFuture<'static, Result<tonic::Response<T>, Status>>;

struct Handler(Arc<Service>);

pub(super) async fn create_session(State(service): State<Arc<Service>>, call: axum::extract::Request) -> Response {
    Grpc::new(ProstCodec::default()).unary(Handler(service), call).await.into_response()
}

pub(super) async fn read_rows(State(service): State<Arc<Service>>, call: axum::extract::Request) -> Response {
    Grpc::new(ProstCodec::default()).server_streaming(Handler(service), call).await.into_response()
}

impl UnaryService<CreateReadSessionRequest> for Handler {
    type Response = ReadSession;
    type Future = Reply<ReadSession>;

    fn call(&mut self, call: tonic::Request<CreateReadSessionRequest>) -> Self::Future {
        let service = self.0.clone();
        reply(move || service.create_session(call))
    }
}

impl ServerStreamingService<ReadRowsRequest> for Handler {
    type Response = ReadRowsResponse;
    type ResponseStream = Messages;
    type Future = Reply<Messages>;

    fn call(&mut self, call: tonic::Request<ReadRowsRequest>) -> Self::Future {
        let service = self.0.clone();
        reply(move || service.read_rows(call))
    }
}

fn reply<T: Send + 'static>(work: impl FnOnce() -> Result<T, Status> + Send + 'static) -> Reply<T> {
    Box::pin(async { tokio::task::spawn_blocking(work).await.unwrap().map(tonic::Response::new) })
}

fn logged<T>(kind: Call, path: &str, call: &tonic::Request<T>) -> Request {
    Request::new(kind, path, call.metadata().get("authorization").and_then(|value| value.to_str().ok()))
}

impl Service {
    fn receive_grpc<T>(&self, request: &mut Request, call: &tonic::Request<T>) -> Result<Fault, Status> {
        let fault = self.receive(request);
        self.state().authenticate(request).map_err(|refusal| Status::unauthenticated(refusal.message))?;
        // Google's front end routes a call to its region by this header.
        if !call.metadata().contains_key("x-goog-request-params") {
            return Err(Status::invalid_argument("Cannot route on empty project id"));
        }
        Ok(fault)
    }

    fn create_session(&self, call: tonic::Request<CreateReadSessionRequest>) -> Result<ReadSession, Status> {
        let asked = call.get_ref();
        let mut session = asked.read_session.clone().unwrap_or_default();
        let mut request = logged(Call::CreateSession, &session.table, &call);
        request.selected_fields = session.read_options.clone().unwrap_or_default().selected_fields;
        if let Fault::Grpc(_, status) = self.receive_grpc(&mut request, &call)? {
            return Err(status);
        }
        let mut state = self.state();
        let rules = state.rules.clone();
        if !rules.storage_role || rules.billing_project.is_some_and(|own| asked.parent != format!("projects/{own}")) {
            return Err(Status::permission_denied("the user does not have 'bigquery.readsessions.create' permission"));
        }
        let is_result = state.jobs.values().any(|job| job.destination() == session.table);
        if is_result && !state.tables.contains_key(&session.table) {
            return Err(Status::not_found(format!("Not found: Table {}", session.table)));
        }
        let stored = state.tables.get(&session.table).filter(|_| session.data_format() == DataFormat::Arrow);
        let table = stored.ok_or(Status::invalid_argument("non-table entities cannot be read"))?.table.clone();

        let mut schema = table.arrow_schema();
        let mut batches: Vec<_> = table.batches.iter().flat_map(|batch| split(batch, rules.batch_rows)).collect();
        if !request.selected_fields.is_empty() && !rules.ignores_selected_fields {
            let columns = selected_columns(&schema, &request.selected_fields)?;
            schema = Arc::new(schema.project(&columns).unwrap());
            batches = batches.iter().map(|batch| batch.project(&columns).unwrap()).collect();
        }
        let most = usize::try_from(asked.max_stream_count).ok().filter(|most| *most > 0).unwrap_or(usize::MAX);
        let count = batches.len().min(rules.max_streams).min(most);
        let compression = rules.compression.or(asked_codec(&session));
        session.name = format!("{}/locations/{}/sessions/{}", asked.parent, rules.location, state.log.len());
        for index in 0..count {
            let name = format!("{}/streams/{}", session.name, state.streams.len());
            let batches = batches.iter().skip(index).step_by(count).cloned().collect();
            state.streams.insert(name.clone(), Stream { job: request.job.clone(), batches, compression });
            session.streams.push(ReadStream { name });
        }
        let serialized_schema = writer(&schema, None).get_ref().clone();
        session.schema = Some(read_session::Schema::ArrowSchema(ArrowSchema { serialized_schema }));
        Ok(session)
    }

    fn read_rows(&self, call: tonic::Request<ReadRowsRequest>) -> Result<Messages, Status> {
        let ReadRowsRequest { read_stream, offset } = call.get_ref();
        let stream = self.state().streams.get(read_stream).cloned().ok_or(Status::not_found(read_stream))?;
        let mut request = logged(Call::ReadRows, read_stream, &call);
        request.job = stream.job;
        request.params.insert("offset".to_owned(), offset.to_string());
        let (limit, ending) = match self.receive_grpc(&mut request, &call)? {
            Fault::Grpc(batches, status) => (batches, Some(status)),
            Fault::Short => (1, None),
            Fault::EmptyMessages => return Ok(empty_messages()),
            _ => (usize::MAX, None),
        };
        let mut skip = *offset as usize;
        let rest = stream.batches.into_iter().filter_map(move |batch| {
            let skipped = skip.min(batch.num_rows());
            skip -= skipped;
            (skipped < batch.num_rows()).then(|| batch.slice(skipped, batch.num_rows() - skipped))
        });
        let encoder = self.state().rules.encoder.clone();
        let messages = rest.take(limit).map(move |batch| Ok(response(&batch, encoder(&batch, stream.compression))));
        let messages = futures::stream::iter(messages);
        let ending = futures::stream::iter(ending).then(|status| async {
            // tonic sends what it has buffered only when the stream makes it wait.
            tokio::task::yield_now().await;
            Err(status)
        });
        Ok(messages.chain(ending).boxed())
    }
}

/// The positions of the selected columns. They come in the table's order, whatever the order of the request.
///
/// Google documents neither quoting nor a name that is given twice, so both are refused. So is a path into a struct, which
/// Google accepts but this server cannot serve.
fn selected_columns(schema: &Schema, names: &[String]) -> Result<Vec<usize>, Status> {
    let mut columns = BTreeSet::new();
    for name in names {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let column = schema.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name));
        let Some(column) = column.filter(|_| is_plain) else {
            return Err(Status::invalid_argument(format!("the selected field {name} is not in the table's schema")));
        };
        if !columns.insert(column) {
            return Err(Status::invalid_argument(format!("the field {name} is selected twice")));
        }
    }
    Ok(columns.into_iter().collect())
}

fn empty_messages() -> Messages {
    let messages = futures::stream::repeat(()).then(|()| async {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Ok(ReadRowsResponse::default())
    });
    messages.boxed()
}

fn split(batch: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..batch.num_rows()).step_by(rows).map(move |start| batch.slice(start, rows.min(batch.num_rows() - start)))
}

fn asked_codec(session: &ReadSession) -> Option<CompressionType> {
    match session.read_options.as_ref()?.output_format_serialization_options.as_ref()? {
        Options::ArrowSerializationOptions(options) => match options.buffer_compression().as_str_name() {
            "LZ4_FRAME" => Some(CompressionType::LZ4_FRAME),
            "ZSTD" => Some(CompressionType::ZSTD),
            _ => None,
        },
        Options::AvroSerializationOptions(_) => None,
    }
}

/// Has written the schema's message.
fn writer(schema: &Schema, compression: Option<CompressionType>) -> StreamWriter<Vec<u8>> {
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    StreamWriter::try_new_with_options(Vec::new(), schema, options).unwrap()
}

/// A bare IPC message: the schema came with the session.
pub(crate) fn ipc_message(batch: &RecordBatch, compression: Option<CompressionType>) -> Vec<u8> {
    let mut writer = writer(&batch.schema(), compression);
    writer.get_mut().clear();
    writer.write(batch).unwrap();
    std::mem::take(writer.get_mut())
}

fn response(batch: &RecordBatch, message: Vec<u8>) -> ReadRowsResponse {
    let rows = ArrowRecordBatch { serialized_record_batch: message, ..Default::default() };
    ReadRowsResponse {
        row_count: batch.num_rows() as i64,
        rows: Some(read_rows_response::Rows::ArrowRecordBatch(rows)),
        ..Default::default()
    }
}
