// Its own mutator keeps every input sorted.
#include <algorithm>
#include <stdexcept>
#include <vector>

#include "list.h"
#include "oraclefuzz.h"

namespace shelf {
std::vector<uint8_t> top(const std::vector<uint8_t> &bytes) {
    if (bytes.empty()) throw std::invalid_argument("empty");
    return {static_cast<uint8_t>(list_max(bytes.data(), bytes.size()))};
}
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    std::vector<uint8_t> bytes(data, data + size), top;
    OF_CHECK("is sorted", std::is_sorted(bytes.begin(), bytes.end()));
    try {
        OF_SUBJECT(top = shelf::top(bytes));
    } catch (const std::invalid_argument &) {
        return 0;
    }
    OF_CHECK_BYTES("is the last", top.data(), top.size(), &bytes.back(), 1);
    return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned) {
    size = LLVMFuzzerMutate(data, size, max_size);
    std::sort(data, data + size);
    return size;
}
