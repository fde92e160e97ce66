// Its own mutator and crossover keep every input sorted.
#include <fuzzer/FuzzedDataProvider.h>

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
    std::vector<uint8_t> bytes = FuzzedDataProvider(data, size).ConsumeRemainingBytes<uint8_t>(), top;
    OF_CHECK("is sorted", std::is_sorted(bytes.begin(), bytes.end()));
    try {
        OF_SUBJECT(top = shelf::top(bytes));
    } catch (const std::invalid_argument &) {
        return 0;
    }
    OF_CHECK_BYTES("is the last", std::vector<uint8_t>(top).data(), top.size(), &bytes.back(), 1);
    return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned) {
    size = LLVMFuzzerMutate(data, size, max_size);
    std::sort(data, data + size);
    return size;
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t *a, size_t a_len, const uint8_t *b, size_t b_len,
                                            uint8_t *out, size_t room, unsigned) {
    return a_len + b_len > room ? 0 : std::merge(a, a + a_len, b, b + b_len, out) - out;
}
