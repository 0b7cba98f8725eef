#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace snug {

// A distance in memory.
struct Bytes {
  std::size_t count = 0;

  constexpr Bytes() = default;
  constexpr explicit Bytes(std::size_t count) : count(count) {}
  constexpr explicit operator bool() const { return count != 0; }
  constexpr Bytes& operator+=(Bytes other) { return count += other.count, *this; }
  constexpr Bytes& operator-=(Bytes other) { return count -= other.count, *this; }
  friend constexpr auto operator<=>(Bytes, Bytes) = default;
  friend constexpr Bytes operator+(Bytes a, Bytes b) { return a += b; }
  friend constexpr Bytes operator-(Bytes a, Bytes b) { return a -= b; }
  friend constexpr Bytes operator*(Bytes a, std::size_t times) { return Bytes(a.count * times); }
  friend constexpr Bytes operator/(Bytes a, std::size_t parts) { return Bytes(a.count / parts); }
  friend constexpr std::size_t operator/(Bytes a, Bytes b) { return a.count / b.count; }
};

constexpr Bytes operator""_B(unsigned long long count) { return Bytes(count); }
constexpr Bytes operator""_KiB(unsigned long long count) { return Bytes(count << 10); }
constexpr Bytes operator""_MiB(unsigned long long count) { return Bytes(count << 20); }
constexpr Bytes operator""_GiB(unsigned long long count) { return Bytes(count << 30); }

constexpr Bytes round_down(Bytes size, Bytes unit) { return unit * (size / unit); }
constexpr Bytes round_up(Bytes size, Bytes unit) { return round_down(size + unit - 1_B, unit); }
// `a - b`, or zero where that would be negative.
constexpr Bytes excess(Bytes a, Bytes b) { return a > b ? a - b : 0_B; }

// A position in the address space that devices share. The host never dereferences one.
struct Address {
  std::uintptr_t value = 0;

  constexpr Address() = default;
  constexpr explicit Address(std::uintptr_t value) : value(value) {}
  explicit Address(const void* pointer) : value(reinterpret_cast<std::uintptr_t>(pointer)) {}
  void* pointer() const { return reinterpret_cast<void*>(value); }
  constexpr Address& operator+=(Bytes size) { return value += size.count, *this; }
  friend constexpr auto operator<=>(Address, Address) = default;
  friend constexpr Address operator+(Address a, Bytes size) { return a += size; }
  friend constexpr Address operator-(Address a, Bytes b) { return Address(a.value - b.count); }
  friend constexpr Bytes operator-(Address a, Address b) { return Bytes(a.value - b.value); }
};

// Counts the intervals between fences; see Note [Fences]. Epoch zero has always passed.
enum class Epoch : std::uint64_t {};

constexpr Bytes kGrain = 512_B;  // every block's size and address are multiples of it
constexpr Bytes kPage = 2_MiB;   // likewise for chunks
constexpr Bytes kLargestSmall = 1_MiB;
constexpr Bytes kUnlimited = Bytes(std::size_t{1} << 62);

}  // namespace snug
