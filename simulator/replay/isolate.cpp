#include "isolate.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace snug::replay {
namespace {

enum ExitStatus { kFits = 10, kDoesNotFit, kThrew };

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

[[noreturn]] void serve(const std::function<Outcome()>& work, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::string text;
  ExitStatus status = kThrew;
  try {
    Outcome outcome = work();
    text = std::move(outcome.json);
    status = outcome.fits ? kFits : kDoesNotFit;
  } catch (const std::exception& error) {
    text = error.what();
  }
  dprintf(pipe, "%s", text.c_str());
  _exit(status);
}

std::string read_all(int pipe) {
  std::string text;
  std::array<char, 65536> buffer{};
  while (const int count = checked(read(pipe, buffer.data(), buffer.size()), "read")) {
    text.append(buffer.data(), count);
  }
  return text;
}

}  // namespace

Outcome isolated(const std::function<Outcome()>& work) {
  std::array<int, 2> ends{};
  checked(pipe(ends.data()), "pipe");
  const pid_t child = checked(fork(), "fork");
  if (child == 0) serve(work, ends[1]);
  close(ends[1]);
  std::string text = read_all(ends[0]);
  close(ends[0]);

  int status = 0;
  checked(waitpid(child, &status, 0), "waitpid");
  if (WIFSIGNALED(status)) {
    throw std::runtime_error(std::string("a replay died: ") + strsignal(WTERMSIG(status)));
  }
  const int code = WEXITSTATUS(status);
  if (code == kFits || code == kDoesNotFit) return {code == kFits, std::move(text)};
  throw std::runtime_error(code == kThrew ? text : "a replay exited with " + std::to_string(code));
}

}  // namespace snug::replay
