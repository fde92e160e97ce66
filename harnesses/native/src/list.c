/* Tests find its lines by the comments at their ends. */
#include "list.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static volatile int escapes;

int list_max(const uint8_t *bytes, size_t len) {
    int max = 0;
    for (size_t at = 0; at < len; at++) {
        if (bytes[at] == ESCAPE) {
            at++, escapes++; // skips the next
        } else if (bytes[at] > max) {
            max = bytes[at];
        }
    }
    return max;
}

int list_command(const char *command) {
    volatile int result = INT_MAX;
    if (strcmp(command, "peek") == 0) {
        char *volatile cells = calloc(4, 1);
        result = cells[4]; // overreads
        free(cells);
    } else if (strncmp(command, "grow", 4) == 0) {
        result += command[0]; // overflows
    } else if (strcmp(command, "lose") == 0) {
        char *volatile lost = malloc(16); // leaks
        lost = NULL;
    }
    assert(strcmp(command, "stop") != 0); // asserts
    return result;
}
