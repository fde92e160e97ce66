#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The largest of the bytes, or 0. */
int list_max(const uint8_t *bytes, size_t len);
/* Follows a command such as "peek 3". */
int list_command(const char *command);

#ifdef __cplusplus
}
#endif
