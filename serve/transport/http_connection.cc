#include "transport/http_connection.h"

#include "api/rest_api.h"
#include "transport/http_rules.h"
#include "wire/json_output.h"

namespace rillet::serve {
namespace {

namespace http = boost::beast::http;
using std::chrono::milliseconds;

/// For the head of a request, and for what a client sends ahead of its turn.
constexpr size_t kMostUnparsedBytes = 64 << 10;
constexpr std::chrono::minutes kIdleTime{10};
/// How long the rest of a refused request is read and dropped, so that its client gets to the
/// answer.
constexpr std::chrono::seconds kLingerTime{2};
/// While draining, how long an idle connection stays for a request that may be on its way.
constexpr milliseconds kDrainingIdleTime{200};

}  // namespace

HttpConnection::HttpConnection(HttpShared& shared, std::unique_ptr<Socket> socket)
    : shared_(shared), socket_(std::move(socket)) {
  enter(Phase::idle, milliseconds(options().limits.client_timeout_ms));
}

void HttpConnection::enter(Phase phase, Clock::duration allowed) {
  phase_ = phase;
  last_heard_ = Clock::now();
  deadline_ = last_heard_ + allowed;
}

void HttpConnection::check_deadline(Clock::time_point now) {
  if (phase_ == Phase::idle && shared_.is_draining && now > last_heard_ + kDrainingIdleTime)
    return close();
  if (now < deadline_) return;
  const RequestLimits& limits = options().limits;
  if (phase_ == Phase::receiving) {
    refuse(408, fmt::format("the request did not arrive within --client_timeout_ms={}",
                            limits.client_timeout_ms));
  } else if (phase_ == Phase::working) {
    std::exchange(exchange_, nullptr)->stop.request_stop();
    respond(504, "application/json",
            error_json(fmt::format("the request took over --rest_api_timeout_in_ms={}",
                                   limits.rest_timeout_ms)));
  } else {
    close();
  }
}

void HttpConnection::close() {
  if (exchange_) exchange_->stop.request_stop();
  exchange_.reset();
  phase_ = Phase::closed;
  socket_->close();
}

std::optional<Clock::time_point> HttpConnection::waiting_since() const {
  if (phase_ == Phase::working) return {};
  return last_heard_;
}

void HttpConnection::read() {
  if (is_reading_ || is_closed() || unparsed_.size() > kMostUnparsedBytes) return;
  is_reading_ = true;
  socket_->read_some(chunk_, [self = shared_from_this()](size_t count) { self->on_read(count); });
}

void HttpConnection::on_read(size_t count) {
  is_reading_ = false;
  if (is_closed()) return;
  if (count == 0) {
    keeps_alive_ = false;
    if (phase_ != Phase::sending) close();
    return;
  }
  last_heard_ = Clock::now();
  if (phase_ != Phase::lingering) unparsed_.append(chunk_.data(), count);
  parse();
  read();
}

void HttpConnection::parse() try {
  if (phase_ == Phase::idle && !unparsed_.empty()) begin_request();
  while (phase_ == Phase::receiving && !unparsed_.empty() && parse_some()) {
    if (parser_->is_done()) dispatch();
  }
} catch (const std::exception&) {
  const Status status = current_failure();
  refuse(http_status_of(status.code), status.message);
}

void HttpConnection::begin_request() {
  enter(Phase::receiving, milliseconds(options().limits.client_timeout_ms));
  exchange_ = shared_.engine.new_exchange("REST");
  parser_.emplace();
  parser_->header_limit(kMostUnparsedBytes / 2);
  parser_->body_limit(options().limits.request_bytes);
}

/// Returns whether it got any further.
bool HttpConnection::parse_some() {
  const bool had_head = parser_->is_header_done();
  boost::beast::error_code error;
  const size_t used = parser_->put(boost::asio::buffer(unparsed_), error);
  unparsed_.erase(0, used);
  if (error == http::error::body_limit) {
    refuse(413,
           fmt::format("the body is over --max_request_bytes={}", options().limits.request_bytes));
    return false;
  }
  if (error == http::error::header_limit) {
    refuse(431, fmt::format("the headers are over {} bytes", kMostUnparsedBytes / 2));
    return false;
  }
  exchange_->bytes.grow(static_cast<int64_t>(used));
  if (error == http::error::need_more && unparsed_.size() <= kMostUnparsedBytes) return used > 0;
  if (error)
    fail(ErrorCode::invalid_argument, "the request is not valid HTTP: {}", error.message());
  if (!had_head && parser_->is_header_done()) on_head();
  return true;
}

void HttpConnection::on_head() {
  const auto& request = parser_->get();
  check_caller(request[http::field::host], request[http::field::origin], shared_.is_loopback,
               options().network);
  if (parser_->is_done() || !boost::beast::iequals(request[http::field::expect], "100-continue"))
    return;
  is_writing_ = true;
  socket_->write_all("HTTP/1.1 100 Continue\r\n\r\n", {}, [self = shared_from_this()](size_t) {
    self->is_writing_ = false;
    if (self->phase_ == Phase::sending) self->write();
  });
}

void HttpConnection::dispatch() {
  auto& request = parser_->get();
  keeps_alive_ = request.keep_alive();
  enter(Phase::working, milliseconds(options().limits.rest_timeout_ms));
  exchange_->start = last_heard_;
  exchange_->deadline = deadline_;
  exchange_->body = std::move(request.body());
  // The engine drops this function when it calls it, and with it the exchange's hold on itself.
  exchange_->reply = [self = shared_from_this(), exchange = exchange_](const Status& status,
                                                                       std::string body) mutable {
    Listener& listener = self->shared_.listener;
    listener.post(
        [self = std::move(self), exchange = std::move(exchange), status,
         body = std::move(body)]() mutable { self->on_reply(exchange, status, std::move(body)); });
  };
  ++shared_.unanswered;
  answer_type_ = handle_rest(
      shared_.engine,
      {request.method_string(), request.target(), request[http::field::content_encoding]},
      exchange_);
}

void HttpConnection::on_reply(const ExchangePtr& exchange, const Status& status, std::string body) {
  --shared_.unanswered;
  if (exchange != exchange_) return;  // Its time ran out, or its client has gone.
  if (status.ok()) return respond(200, answer_type_, std::move(body));
  respond(http_status_of(status.code), "application/json", error_json(status.message));
}

/// Answers a request that has not been read to its end, so that no other can follow.
void HttpConnection::refuse(int http_status, std::string_view message) {
  keeps_alive_ = false;
  exchange_.reset();
  parser_.reset();
  respond(http_status, "application/json", error_json(message));
}

void HttpConnection::respond(int http_status, std::string_view type, std::string body) {
  enter(Phase::sending, milliseconds(options().limits.client_timeout_ms));
  keeps_alive_ &= !shared_.is_draining;
  answer_head_ = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n{}\r\n",
      http_status, std::string_view(http::obsolete_reason(http::int_to_status(http_status))), type,
      body.size(), keeps_alive_ ? "keep-alive" : "close", browser_headers(type, options().network));
  if (!parser_ || parser_->get().method() != http::verb::head) answer_body_ = std::move(body);
  if (!is_writing_) write();
}

void HttpConnection::write() {
  socket_->write_all(answer_head_, answer_body_, [self = shared_from_this()](size_t count) {
    count == 0 || self->is_closed() ? self->close() : self->on_sent();
  });
}

void HttpConnection::on_sent() {
  std::string().swap(answer_body_);
  exchange_.reset();
  parser_.reset();
  if (keeps_alive_) {
    enter(Phase::idle, kIdleTime);
    parse();
  } else {
    enter(Phase::lingering, kLingerTime);
    unparsed_.clear();
    socket_->end_writing();
  }
  read();
}

}  // namespace rillet::serve
