#include <stdint.h>

#include "oraclefuzz.h"
#include "zlib.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    OF_ASSUME(size > 0);
    int level = data[0] % 10, packing, unpacking;
    data++, size--;
    uLongf packed_len = compressBound(size), unpacked_len = size + 1;
    Bytef *packed = malloc(packed_len), *unpacked = malloc(unpacked_len);

    OF_SUBJECT(packing = compress2(packed, &packed_len, data, size, level));
    OF_OUTPUT_INT("packed bytes", packed_len);
    OF_CHECK_EQ("fits its bound", packing, Z_OK);
    OF_SUBJECT(unpacking = uncompress(unpacked, &unpacked_len, packed, packed_len));
    OF_CHECK_EQ("unpacks", unpacking, Z_OK);
    OF_CHECK_BYTES("round trip", unpacked, unpacked_len, data, size);

    free(packed);
    free(unpacked);
    return 0;
}
