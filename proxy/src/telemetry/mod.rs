//! Logs to stderr, and traces and logs over OTLP.

pub mod metrics;
pub mod request_id;
pub mod throttle;
pub mod trace;

use std::io::IsTerminal;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_appender_tracing::layer::OpenTelemetryTracingBridge;
use opentelemetry_otlp::{LogExporter, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use crate::settings::Telemetry;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

type Fault = Box<dyn std::error::Error + Send + Sync>;

/// Both export from threads of their own, and drop what a slow collector cannot take.
#[derive(Default)]
pub struct Exporters {
    traces: Option<SdkTracerProvider>,
    logs: Option<SdkLoggerProvider>,
}

impl Exporters {
    pub fn start(settings: &Telemetry) -> Result<Self, Fault> {
        // The exporters' HTTP client is a blocking one, which cannot be made inside a runtime.
        let exporters = std::thread::scope(|scope| scope.spawn(|| Self::build(settings)).join())
            .map_err(|_| "the OTLP exporters did not start")??;

        // Libraries stay at warnings even under LOG_LEVEL=debug, where some would print headers.
        let own = Targets::new()
            .with_target("boxgate", settings.log_level)
            .with_targets([("access", LevelFilter::INFO), ("audit", LevelFilter::INFO)]);
        let stderr = fmt::layer().with_writer(std::io::stderr);
        let stderr = if std::io::stderr().is_terminal() {
            stderr.compact().with_target(false).boxed()
        } else {
            stderr.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
        };
        let otlp = exporters
            .logs
            .as_ref()
            .map(|logs| OpenTelemetryTracingBridge::new(logs).with_filter(own.clone()));
        let stderr =
            stderr.with_filter(own.with_default(LevelFilter::WARN.min(settings.log_level)));
        tracing_subscriber::registry().with(stderr).with(otlp).try_init()?;
        Ok(exporters)
    }

    fn build(settings: &Telemetry) -> Result<Self, Fault> {
        let mut exporters = Self::default();
        if !settings.exports_traces && !settings.exports_logs {
            return Ok(exporters);
        }
        let http = reqwest::blocking::Client::builder()
            .tls_backend_preconfigured(crate::tls::client_config())
            .timeout(EXPORT_TIMEOUT)
            .build()?;
        if settings.exports_traces {
            let exporter =
                aim(SpanExporter::builder().with_http(), settings, &http, "traces").build()?;
            let provider = SdkTracerProvider::builder()
                .with_sampler(Sampler::AlwaysOn)
                .with_resource(resource(settings));
            exporters.traces = Some(provider.with_batch_exporter(exporter).build());
        }
        if settings.exports_logs {
            let exporter =
                aim(LogExporter::builder().with_http(), settings, &http, "logs").build()?;
            exporters.logs = Some(
                SdkLoggerProvider::builder()
                    .with_resource(resource(settings))
                    .with_batch_exporter(exporter)
                    .build(),
            );
        }
        Ok(exporters)
    }

    pub fn tracer(&self) -> Option<SdkTracer> {
        self.traces.as_ref().map(|provider| provider.tracer("boxgate"))
    }

    /// Sends what is still queued. A collector that is down does not change the exit code.
    pub fn flush(&self) {
        let traces = self.traces.as_ref().map(|traces| traces.shutdown_with_timeout(FLUSH_TIMEOUT));
        let logs = self.logs.as_ref().map(|logs| logs.shutdown_with_timeout(FLUSH_TIMEOUT));
        for error in [traces, logs].into_iter().flatten().filter_map(Result::err) {
            tracing::warn!(%error, "some telemetry was not exported");
        }
    }
}

fn aim<B: WithExportConfig + WithHttpConfig>(
    builder: B,
    settings: &Telemetry,
    http: &reqwest::blocking::Client,
    signal: &str,
) -> B {
    builder
        .with_endpoint(format!("{}/v1/{signal}", settings.otlp_endpoint))
        .with_headers(settings.otlp_headers.clone())
        .with_http_client(http.clone())
}

fn resource(settings: &Telemetry) -> Resource {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let environment =
        settings.environment.clone().map(|name| KeyValue::new("deployment.environment.name", name));
    Resource::builder()
        // BoxLite's name, which existing dashboards select by.
        .with_service_name("boxlite-proxy")
        .with_attributes([
            KeyValue::new("service.instance.id", host),
            KeyValue::new("service.version", crate::VERSION),
        ])
        .with_attributes(environment)
        .build()
}
