#pragma once

#include <map>
#include <string>
#include <vector>

#include "card/card.h"

namespace snug {

// Other processes' blocks that are mapped on one device, each once however often it is opened.
class Imports {
 public:
  explicit Imports(Card& card) : card_(card) {}
  ~Imports();
  Imports(const Imports&) = delete;
  Imports& operator=(const Imports&) = delete;

  // Both let go of the lock meanwhile.
  Address open(const std::string& handle);
  void close(const std::string& handle);

  void grant(int device);

 private:
  struct Import {
    Address base;
    Bytes size;
    std::vector<Bytes> mappings;  // none for a plain segment
    int references = 1;
  };

  Import map_chunks(const std::string& handle);
  void unmap(const Import& import);

  Card& card_;
  std::map<std::string, Import> open_;
};

}  // namespace snug
