#include "list.h"
#include "oraclefuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int max, expected = 0;
    OF_ASSUME(size < 12);
    OF_SUBJECT(max = list_max(data, size));
    OF_OUTPUT_INT("max", max);
    OF_OUTPUT_FLOAT("share", max / 256.0);
    OF_OUTPUT_TEXT("text", "\xc3\xa9\xff");
    OF_OUTPUT_BYTES("input", data, size);
    for (size_t at = 0; at < size; at++) expected = data[at] > expected && data[at] != 1 ? data[at] : expected;
    OF_CHECK_EQ("is the largest", max, expected); // the check
    OF_CHECK("is a byte", max < 256);
    if (size > 12) OF_CHECK("is never reached", max, "%d", max);
    return 0;
}
