//! The files of Go's SDK. They are listed one by one, because the SDK's tests are in the same
//! folders.

use crate::sdk::Sdk;

macro_rules! files {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../../sdk/go/", $path)))),*]
    };
}

pub const SDK: Sdk = Sdk {
    files: files![
        "attempt.go",
        "batch.go",
        "bolt.go",
        "budget.go",
        "context.go",
        "decimal.go",
        "doc.go",
        "emit.go",
        "emitter.go",
        "error.go",
        "galehttp/client.go",
        "galehttp/line.go",
        "galehttp/message.go",
        "galehttp/native.go",
        "galehttp/sandbox_wasip1.go",
        "galelog/log.go",
        "galetest/effects.go",
        "galetest/harness.go",
        "galetest/key.go",
        "galetest/store.go",
        "galetest/task.go",
        "go.mod",
        "internal/abi/codes.go",
        "internal/abi/setup.go",
        "internal/host/arena_wasip1.go",
        "internal/host/exports_wasip1.go",
        "internal/host/guest.go",
        "internal/host/imports_wasip1.go",
        "internal/host/native.go",
        "internal/pack/decimal.go",
        "internal/pack/decode.go",
        "internal/pack/encode.go",
        "internal/pack/encode_reflected.go",
        "internal/pack/kind.go",
        "internal/pack/read.go",
        "internal/pack/write.go",
        "methods.go",
        "operator.go",
        "output.go",
        "positions.go",
        "register.go",
        "reply.go",
        "spout.go",
        "state.go",
        "state_call.go",
        "stateful.go",
        "task.go",
        "trace.go",
        "tuple.go",
    ],
    folders: &[],
};
