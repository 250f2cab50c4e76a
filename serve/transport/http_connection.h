#pragma once

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "running/engine.h"
#include "transport/sockets.h"

namespace rillet::serve {

/// What the connections of one server share. Only the listener's thread touches it.
struct HttpShared {
  Engine& engine;
  Listener& listener;
  bool is_loopback;
  bool is_draining = false;
  /// The requests that the engine has not answered yet, though their clients may have gone.
  int unanswered = 0;
};

/// Reads HTTP/1.1 requests and answers them in turn. It goes on reading while one is being
/// computed, which is how it learns that the client has gone.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(HttpShared& shared, std::unique_ptr<Socket> socket);

  void start() { read(); }
  /// Ends what has taken too long.
  void check_deadline(Clock::time_point now);
  void close();

  bool is_closed() const { return phase_ == Phase::closed; }
  /// Since when it has waited for its client without hearing of it, unless it waits for the engine.
  std::optional<Clock::time_point> waiting_since() const;

 private:
  enum class Phase : uint8_t { idle, receiving, working, sending, lingering, closed };
  using Parser = boost::beast::http::request_parser<boost::beast::http::string_body>;

  const Options& options() const { return shared_.engine.options(); }
  void enter(Phase phase, Clock::duration allowed);

  void read();
  void on_read(size_t count);
  void parse();
  void begin_request();
  bool parse_some();
  void on_head();
  void dispatch();
  void on_reply(const ExchangePtr& exchange, const Status& status, std::string body);

  void refuse(int http_status, std::string_view message);
  void respond(int http_status, std::string_view type, std::string body);
  void write();
  void on_sent();

  HttpShared& shared_;
  std::unique_ptr<Socket> socket_;
  Phase phase_ = Phase::idle;
  Clock::time_point deadline_, last_heard_ = Clock::now();
  bool is_reading_ = false, is_writing_ = false, keeps_alive_ = true;
  std::array<char, 32 << 10> chunk_;
  /// What has been read and not parsed.
  std::string unparsed_;
  std::optional<Parser> parser_;
  ExchangePtr exchange_;
  std::string_view answer_type_;
  std::string answer_head_, answer_body_;
};

}  // namespace rillet::serve
