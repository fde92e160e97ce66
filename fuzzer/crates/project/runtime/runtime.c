/* Turns LLVMFuzzerTestOneInput into a harness that the engine can load.
 *
 * This file implements the harness's side of oracles/src/abi.rs, which explains each type and
 * number here. The file is compiled without coverage and without debug information, so that no
 * edge lies in it and no failure is blamed on it.
 *
 * The command defines OF_NAME and OF_PACKAGE. For a sanitizer build it also defines OF_PROGRAM
 * and OF_IGNORED, and for the address and leak sanitizers OF_LEAKS. */
#define _GNU_SOURCE
#include "oraclefuzz.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

enum { VERSION = 1 };
enum { COUNT = 1, WINDOW = 1 << 1, OUTPUTS = 1 << 3 };
enum { JUDGED = 1, REJECTED = 1 << 1, DISCARDED = 1 << 4 };
enum { CHECK = 0 };
enum { HIGH_DESCRIPTOR = 960 };
enum { CLOSED = 0, BODY = 5 };
/* SHOWN is the most bytes that are shown of one value. When two long buffers differ, LEAD bytes
 * are shown before the first difference. */
enum { SHOWN = 4096, LEAD = 16 };

typedef struct { const char *start; size_t len; } Bytes;
typedef struct { Bytes file; uint32_t line, column; } Place;
typedef struct { uint64_t passed, failed, unknown; } Tally;
typedef struct { uint32_t kind; Bytes name; Place place; uint32_t index, oracle; Tally *tally; } Site;

typedef struct {
    const void *context;
    bool (*failed)(const void *, Site *, Bytes key);
    void (*evidence)(const void *, Site *, Bytes key, Bytes evidence);
    void *panicking, *escaped;
    uint32_t (*window)(const void *, uint32_t change);
    void (*output)(const void *, Bytes name, Bytes value);
} Engine;

typedef struct {
    uint32_t version;
    Bytes name, package;
    void (*attach)(const Engine *, void (*visit)(void *, Site *), void *context);
    uint32_t (*run)(Bytes input, uint32_t mode);
    void (*describe)(Bytes input, void (*receive)(void *, Bytes), void *context);
    size_t (*min_len)(void);
} Descriptor;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);
__attribute__((weak, visibility("hidden"))) extern struct oraclefuzz_site *__start_oraclefuzz_sites[],
    *__stop_oraclefuzz_sites[];

static const Engine *engine;
static bool has_checks, is_running;
static uint32_t mode, status;
static const Bytes NO_KEY = {"", 0};

static Bytes text(const char *string) { return (Bytes){string, strlen(string)}; }

/* A growing buffer in memory, to which a text or an encoded value is written. */
typedef struct { char *start; size_t len; FILE *file; } Buffer;

/* Opens the buffer, and returns the stream that writes to it. */
static FILE *begin(Buffer *buffer) {
    buffer->file = open_memstream(&buffer->start, &buffer->len);
    if (!buffer->file) abort();
    return buffer->file;
}

/* Closes the buffer, and returns its bytes. The caller must free `start`. */
static Bytes end(Buffer *buffer) {
    fclose(buffer->file);
    return (Bytes){buffer->start, buffer->len};
}

/* Writes bytes as Rust prints them between b" and ". */
static void escape(FILE *out, const uint8_t *bytes, size_t len) {
    static const char special[] = "\t\r\n\\'\"", letters[] = "trn\\'\"";
    for (size_t at = 0; at < len; at++) {
        const char *found = bytes[at] ? strchr(special, bytes[at]) : NULL;
        if (found) {
            fprintf(out, "\\%c", letters[found - special]);
        } else if (bytes[at] >= ' ' && bytes[at] <= '~') {
            fputc(bytes[at], out);
        } else {
            fprintf(out, "\\x%02x", bytes[at]);
        }
    }
}

/* Fills the buffer with a Rust byte string of the first `most` bytes, and returns it. */
static Bytes quoted(Buffer *buffer, const void *bytes, size_t len, size_t most) {
    fputs("b\"", begin(buffer));
    escape(buffer->file, bytes, len < most ? len : most);
    fputs(len > most ? "..." : "\"", buffer->file);
    return end(buffer);
}

/* Returns the length of the UTF-8 character at `at`, or 0 if no valid character starts there. */
static size_t character_len(const uint8_t *at, size_t left) {
    size_t len = *at < 0x80 ? 1 : *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : 0;
    uint8_t least = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    uint8_t most = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    for (size_t nth = 1; nth < len; nth++, least = 0x80, most = 0xbf) {
        if (nth >= left || at[nth] < least || at[nth] > most) return 0;
    }
    return len;
}

/* Encodes a text for the engine. The engine needs UTF-8, so any other byte is written as an
 * escape. */
static void put_text(FILE *out, char tag, Bytes string) {
    Buffer valid;
    begin(&valid);
    for (size_t at = 0, len; at < string.len; at += len ? len : 1) {
        const uint8_t *next = (const uint8_t *)string.start + at;
        len = character_len(next, string.len - at);
        if (len) fwrite(next, 1, len, valid.file); else escape(valid.file, next, 1);
    }
    end(&valid);
    fputc(tag, out);
    fwrite(&valid.len, sizeof valid.len, 1, out);
    fwrite(valid.start, 1, valid.len, out);
    free(valid.start);
}

unsigned oraclefuzz_window(unsigned change) {
    return mode & WINDOW ? engine->window(engine->context, change) : CLOSED;
}

void oraclefuzz_restore(const unsigned *before) { oraclefuzz_window(*before); }

/* Returns the counts of a site. When nothing is to be counted, as outside a run in
 * LLVMFuzzerInitialize, it returns counts that nobody reads. */
static Tally *tally(struct oraclefuzz_site *site) {
    static Tally unread;
    Site *own = site->engines;
    return mode & COUNT && own && own->tally ? own->tally : &unread;
}

void oraclefuzz_pass(struct oraclefuzz_site *site) {
    tally(site)->passed++;
    status |= JUDGED;
}

/* Records a failed check, and returns whether the engine wants the evidence for it. */
int oraclefuzz_fail(struct oraclefuzz_site *site) {
    if (!is_running) {
        fprintf(stderr, "oracle \"%s\" failed at %s:%u, outside a run\n", site->name, site->file, site->line);
        abort();
    }
    if (!engine || status & REJECTED) return 0;
    tally(site)->failed++;
    return engine->failed(engine->context, site->engines, NO_KEY);
}

int oraclefuzz_assume(struct oraclefuzz_site *site, int holds) {
    ++*(holds ? &tally(site)->passed : &tally(site)->failed);
    status |= holds ? 0 : REJECTED;
    return holds;
}

/* Sends the evidence for a failed check to the engine, as a list of field names and values. */
void oraclefuzz_explain(struct oraclefuzz_site *site, const char *source, const char *left,
                        const char *right, const char *format, ...) {
    char message[SHOWN];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const char *fields[][2] = {{"check", source}, {"left", left}, {"right", right}, {"message", *message ? message : NULL}};
    size_t texts = 0;
    for (size_t nth = 0; nth < 4; nth++) texts += fields[nth][1] ? 2 : 0;

    Buffer list;
    fputc('l', begin(&list));
    fwrite(&texts, sizeof texts, 1, list.file);
    for (size_t nth = 0; nth < 8; nth++) {
        if (fields[nth / 2][1]) put_text(list.file, 't', text(fields[nth / 2][nth % 2]));
    }
    engine->evidence(engine->context, site->engines, NO_KEY, end(&list));
    free(list.start);
}

void oraclefuzz_explain_numbers(struct oraclefuzz_site *site, const char *source, __int128 left,
                                __int128 right) {
    char texts[2][24];
    for (int side = 0; side < 2; side++) {
        __int128 value = side ? right : left;
        snprintf(texts[side], sizeof texts[side], "%s%llu", value < 0 ? "-" : "",
                 (unsigned long long)(value < 0 ? -value : value));
    }
    oraclefuzz_explain(site, source, texts[0], texts[1], "");
}

void oraclefuzz_check_bytes(struct oraclefuzz_site *site, const char *source, const void *left,
                            size_t left_len, const void *right, size_t right_len) {
    if (left_len == right_len && (!left_len || !memcmp(left, right, left_len))) {
        oraclefuzz_pass(site);
        return;
    }
    if (!oraclefuzz_fail(site)) return;
    const char *a = left, *b = right;
    size_t same = 0;
    while (same < left_len && same < right_len && a[same] == b[same]) same++;
    size_t from = same > SHOWN / 8 ? same - LEAD : 0;
    Buffer texts[2];
    quoted(&texts[0], a + from, left_len - from, SHOWN / 4);
    quoted(&texts[1], b + from, right_len - from, SHOWN / 4);
    oraclefuzz_explain(site, source, texts[0].start, texts[1].start,
                       "%zu and %zu bytes, which part at byte %zu%s", left_len, right_len, same,
                       from ? ", and are shown from a little before" : "");
    free(texts[0].start);
    free(texts[1].start);
}

static void output_number(const char *name, char tag, const void *value, size_t len) {
    char encoded[1 + sizeof(__int128)] = {tag};
    memcpy(encoded + 1, value, len);
    if (mode & OUTPUTS) engine->output(engine->context, text(name), (Bytes){encoded, 1 + len});
}

void oraclefuzz_output_int(const char *name, __int128 value) { output_number(name, 'i', &value, sizeof value); }

void oraclefuzz_output_float(const char *name, double value) {
    /* Every NaN is encoded with the same bits. */
    if (value != value) value = __builtin_nan("");
    output_number(name, 'f', &value, sizeof value);
}

static void output_text(const char *name, char tag, Bytes string) {
    Buffer value;
    put_text(begin(&value), tag, string);
    engine->output(engine->context, text(name), end(&value));
    free(value.start);
}

void oraclefuzz_output_text(const char *name, const char *string) {
    if (mode & OUTPUTS) output_text(name, string ? 't' : 'd', text(string ? string : "NULL"));
}

void oraclefuzz_output_bytes(const char *name, const void *data, size_t len) {
    if (mode & OUTPUTS) {
        Buffer shown;
        output_text(name, 'd', quoted(&shown, data, len, SIZE_MAX));
        free(shown.start);
    }
}

static size_t (*engines_mutator)(uint8_t *, size_t, size_t);

/* Receives the engine's mutator, so that a custom mutator can call it as LLVMFuzzerMutate. */
void oraclefuzz_lend_mutator(size_t (*mutate)(uint8_t *, size_t, size_t)) { engines_mutator = mutate; }

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size) {
    return engines_mutator ? engines_mutator(data, size, max_size) : size < max_size ? size : max_size;
}

static void initialise(void) {
    static char name[] = OF_NAME, *words[] = {name, NULL}, **argv = words;
    static int argc = 1;
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
}

/* Runs one input, and returns the status bits of the run. */
static uint32_t run(Bytes input, uint32_t new_mode) {
    mode = new_mode, status = 0, is_running = true;
    unsigned before = oraclefuzz_window(BODY);
    bool is_discarded = LLVMFuzzerTestOneInput((const uint8_t *)input.start, input.len) == -1;
    oraclefuzz_window(before);
    /* These variables are reset, because the engine takes any variable that a run leaves changed
     * for state that the subject keeps. */
    uint32_t ending = status;
    mode = 0, status = 0, is_running = false;
    if (is_discarded) return ending | REJECTED | DISCARDED;
    /* If the harness has no OF_CHECK, its own assertions are the oracle, and they have passed. */
    return ending || has_checks ? ending : JUDGED;
}

#ifndef OF_PROGRAM

/* Shows every site to the engine, and then initialises the harness. */
static void attach(const Engine *new_engine, void (*visit)(void *, Site *), void *context) {
    engine = new_engine;
    for (struct oraclefuzz_site **listed = __start_oraclefuzz_sites; listed < __stop_oraclefuzz_sites; listed++) {
        struct oraclefuzz_site *site = *listed;
        Site *own = site->engines = malloc(sizeof *own);
        *own = (Site){site->kind, text(site->name), {text(site->file), site->line, 0}, UINT32_MAX, UINT32_MAX, NULL};
        has_checks |= site->kind == CHECK;
        visit(context, own);
    }
    initialise();
}

static void describe(Bytes input, void (*receive)(void *, Bytes), void *context) {
    Buffer shown;
    receive(context, quoted(&shown, input.start, input.len, SHOWN));
    free(shown.start);
}

static size_t min_len(void) { return 0; }

const Descriptor *oraclefuzz_harness(void) {
    static const Descriptor descriptor = {
        VERSION, {OF_NAME, sizeof OF_NAME - 1}, {OF_PACKAGE, sizeof OF_PACKAGE - 1}, attach, run, describe, min_len};
    return &descriptor;
}

#else

#ifdef OF_LEAKS
size_t __sanitizer_get_current_allocated_bytes(void);
int __lsan_do_recoverable_leak_check(void);

/* Runs the input far below the caller's stack frame. The leak check scans the stack, and a stale
 * pointer that the run left there would hide a leak. */
__attribute__((noinline)) static void run_deep(Bytes input) {
    volatile char padding[64 * 1024];
    padding[0] = 0;
    run(input, 0);
    padding[0] = 1;
}

/* Runs the input, and returns whether it leaked. If it did, the sanitizer has printed its
 * report. The leak check is made only if the heap has grown. */
static bool leaks(Bytes input) {
    size_t before = __sanitizer_get_current_allocated_bytes();
    run_deep(input);
    return __sanitizer_get_current_allocated_bytes() > before && __lsan_do_recoverable_leak_check();
}
#else
/* Runs the input. Without the leak sanitizer, no leak is ever reported. */
static bool leaks(Bytes input) { return run(input, 0), false; }
#endif

/* A harness may call the interface of one sanitizer and be built with another, so OF_IGNORED
 * defines those functions to do nothing. They are weak, so a sanitizer's own function wins. */
#define IGNORE(name) __attribute__((weak)) size_t name(void) { return 0; }
OF_IGNORED

void __sanitizer_set_report_fd(void *descriptor);
static const char *reports;

/* The sanitizer calls this function with everything that it prints. The report file is opened
 * each time, because the harness may have closed or redirected any descriptor. */
void __sanitizer_on_print(const char *printed) {
    int descriptor = reports ? open(reports, O_WRONLY) : -1;
    if (descriptor == -1) return;
    for (ssize_t written; *printed && (written = write(descriptor, printed, strlen(printed))) > 0;) printed += written;
    close(descriptor);
}

/* Opens `path` again as `descriptor`, if the harness has closed that descriptor. */
static void keep_open(const char *path, int flags, int descriptor) {
    if (fcntl(descriptor, F_GETFD) != -1) return;
    int opened = open(path, flags);
    if (opened != descriptor) dup2(opened, descriptor), close(opened);
}

/* Opens `path` at a high descriptor number, which a harness is unlikely to close, if the
 * process's limit allows that. */
static FILE *open_high(const char *path, int flags, const char *mode) {
    int low = open(path, flags), high = fcntl(low, F_DUPFD, HIGH_DESCRIPTOR);
    if (high != -1) close(low);
    return fdopen(high == -1 ? low : high, mode);
}

/* Runs the inputs that the engine sends, by the protocol that abi::SERVE describes. */
int main(int argc, char **argv) {
    const uint64_t more = 1ull << 63;
    if (argc != 4) return fputs("this is a sanitizer build, for `cargo oraclefuzz` to start\n", stderr), 2;
    /* The sanitizer's own copy of each report is sent to stdout, which the engine does not read. */
    if ((reports = getenv("ORACLEFUZZ_REPORTS"))) __sanitizer_set_report_fd((void *)STDOUT_FILENO);
    initialise();
    FILE *requests = open_high(argv[2], O_RDONLY, "rb"), *replies = open_high(argv[3], O_WRONLY, "wb");
    if (!requests || !replies) return perror("cannot open the engine's pipes"), 2;
    for (uint64_t header = 0;;) {
        if (!(header & more) && (fputc(0, replies) == EOF || fflush(replies))) return 0;
        if (fread(&header, sizeof header, 1, requests) != 1) return 0;
        /* The buffer has the exact size, so that the sanitizer catches a read past the input. */
        size_t len = header & ~more;
        char *input = malloc(len);
        if (fread(input, 1, len, requests) != len || leaks((Bytes){input, len})) return 0;
        free(input);
        keep_open(argv[2], O_RDONLY, fileno(requests));
        keep_open(argv[3], O_WRONLY, fileno(replies));
    }
}

#endif
