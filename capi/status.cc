#include "status.h"

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "formats/tensorflow/protobuf.h"

namespace rillet::capi {
namespace {

TF_Code code_of_errno(int number) {
  switch (number) {
      // clang-format off
    case 0: return TF_OK;
    case EINVAL: case ENAMETOOLONG: case E2BIG: case EFAULT: case EDOM: return TF_INVALID_ARGUMENT;
    case ETIMEDOUT: return TF_DEADLINE_EXCEEDED;
    case ENOENT: case ENODEV: case ENXIO: case ESRCH: return TF_NOT_FOUND;
    case EEXIST: case EALREADY: return TF_ALREADY_EXISTS;
    case EPERM: case EACCES: case EROFS: return TF_PERMISSION_DENIED;
    case EISDIR: case ENOTDIR: case ENOTEMPTY: case EBADF: case EBUSY: case EPIPE:
      return TF_FAILED_PRECONDITION;
    case ENOSPC: case EDQUOT: case EMFILE: case ENFILE: case ENOMEM: return TF_RESOURCE_EXHAUSTED;
    case EFBIG: case EOVERFLOW: case ERANGE: return TF_OUT_OF_RANGE;
    case ENOSYS: case ENOTSUP: case EXDEV: return TF_UNIMPLEMENTED;
    case EAGAIN: case EINTR: case ECONNREFUSED: case ECONNRESET: return TF_UNAVAILABLE;
    case EDEADLK: case ESTALE: return TF_ABORTED;
    case ECANCELED: return TF_CANCELLED;
    default: return TF_UNKNOWN;
      // clang-format on
  }
}

TF_Buffer copy_of(const void* bytes, size_t length) {
  void* const copy = std::malloc(length + 1);
  if (copy == nullptr) return {};
  if (length > 0) std::memcpy(copy, bytes, length);
  return {copy, length, [](void* data, size_t /*length*/) { std::free(data); }};
}

}  // namespace

void set_ok(TF_Status* status) {
  if (status != nullptr && status->code != TF_OK) *status = {};
}

void set_current_exception(TF_Status* status) {
  if (status == nullptr) return;
  try {
    throw;
  } catch (const Error& error) {
    TF_SetStatus(status, static_cast<TF_Code>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    TF_SetStatus(status, TF_INTERNAL, error.what());
  }
}

void parse_into(Message& message, const void* bytes, size_t length) {
  if (length > INT_MAX || !message.ParseFromArray(bytes, static_cast<int>(length))) {
    fail("the {} bytes do not parse as a {}", length, message.GetDescriptor()->name());
  }
}

void convert_message(const Message& from, Message& to) {
  const std::string bytes = formats::serialize(from);
  parse_into(to, bytes.data(), bytes.size());
}

void fill_buffer(TF_Buffer* buffer, const Message& message) {
  require(buffer != nullptr && buffer->data == nullptr, "the buffer for the result must be empty");
  const std::string bytes = formats::serialize(message);
  *buffer = copy_of(bytes.data(), bytes.size());
  if (buffer->data == nullptr) throw std::bad_alloc();
}

TF_Buffer* new_buffer(const Message& message) {
  TF_Buffer buffer{};
  fill_buffer(&buffer, message);
  return new TF_Buffer(buffer);
}

}  // namespace rillet::capi

const char* TF_Version() { return TENSORFLOW_VERSION "-rillet"; }

TF_Status* TF_NewStatus() { return new TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return status->code; }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  *status = {code, code == TF_OK || message == nullptr ? "" : message};
}

void TF_MakeInternalErrorStatus(TF_Status* status, const char* message) {
  TF_SetStatus(status, TF_INTERNAL, message);
}

void TF_SetStatusFromIOError(TF_Status* status, int error_number, const char* context) {
  const std::string message =
      fmt::format("{}; {}", context, std::generic_category().message(error_number));
  TF_SetStatus(status, rillet::capi::code_of_errno(error_number), message.c_str());
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status->code != TF_OK) status->payloads[key] = value;
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* capture) {
  for (const auto& [key, value] : status->payloads) visitor(key.c_str(), value.c_str(), capture);
}

TF_Buffer* TF_NewBuffer() { return new TF_Buffer{}; }
TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  return new TF_Buffer(rillet::capi::copy_of(data, length));
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}
