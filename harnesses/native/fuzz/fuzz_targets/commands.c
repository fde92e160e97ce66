/* As it would be written for libFuzzer, without our header. */
#include <string.h>

#include "list.h"

static int starts;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    starts += *argc == 1 && (*argv)[0][0];
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char command[16] = {0};
    if (starts != 1) __builtin_trap();
    if (size >= sizeof command) return -1;
    memcpy(command, data, size);
    list_command(command);
    return 0;
}
