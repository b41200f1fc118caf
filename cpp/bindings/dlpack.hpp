// The part of the DLPack 1.3 ABI that gbd uses: tensors, and the C exchange table that torch publishes.
#pragma once

#include <cstdint>

namespace gbd::dlpack {

inline constexpr int32_t kCpu = 1, kCuda = 2;
inline constexpr uint8_t kInt = 0, kUnsigned = 1, kFloat = 2, kBool = 6;

struct Version {
  uint32_t major, minor;
};

struct Device {
  int32_t type, index;
  bool operator==(const Device&) const = default;
};

struct Type {
  uint8_t code, bits;
  uint16_t lanes;
  bool operator==(const Type&) const = default;
};

struct Tensor {
  void* data;
  Device device;
  int32_t rank;
  Type type;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct ManagedTensor {
  Version version;
  void* manager;
  void (*deleter)(ManagedTensor*);
  uint64_t flags;
  Tensor tensor;
};

// Each function returns 0 on success.
struct Exchange {
  Version version;
  const void* previous;
  int (*allocate)(Tensor* prototype, ManagedTensor** out, void* context,
                  void (*set_error)(void* context, const char* kind, const char* message));
  int (*share)(void* object, ManagedTensor** out);
  int (*to_object)(ManagedTensor* tensor, void** object);
  int (*borrow)(void* object, Tensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

}  // namespace gbd::dlpack
