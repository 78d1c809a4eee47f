// Records wait in memory until the recorder's thread appends them to their files.
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MOST_WAITING_BYTES (1024 * MIB)
#define MOST_CUBIN_BYTES (2048 * MIB)
// The program may need the same disk.
#define DISK_RESERVE_BYTES (64 * MIB)

atomic_uint_least64_t call_count;
static const char *const names[FILE_COUNT] = {"texts", "facts", "nodes", "calls", "kernels", "copies", "cubins"};
static char own_folder[PATH_MAX - 16];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer {
    char *bytes;
    size_t used, size;
} waiting[FILE_COUNT], writing[FILE_COUNT];
static struct table known_blobs;
static atomic_size_t cubin_bytes;

// A process keeps one folder, since a graph that one trace saw captured may run in the next.
bool open_output(const char *folder) {
    if (*own_folder) return true;
    snprintf(own_folder, sizeof own_folder, "%s/process-%" PRIu64 "-%d", folder, now(), (int)getpid());
    if (mkdir(own_folder, 0700)) *own_folder = 0;
    return *own_folder;
}

static bool make_room(struct buffer *buffer, size_t more) {
    size_t needed = buffer->used + more;
    if (needed <= buffer->size) return true;
    char *larger = needed <= MOST_WAITING_BYTES ? realloc(buffer->bytes, needed + needed / 2) : NULL;
    if (larger) *buffer = (struct buffer){larger, buffer->used, needed + needed / 2};
    return larger;
}

static void append_both(enum file file, const void *head, size_t head_size, const void *tail, size_t tail_size) {
    pthread_mutex_lock(&lock);
    struct buffer *buffer = &waiting[file];
    bool fits = make_room(buffer, head_size + tail_size);
    if (fits) {
        memcpy(buffer->bytes + buffer->used, head, head_size);
        memcpy(buffer->bytes + buffer->used + head_size, tail, tail_size);
        buffer->used += head_size + tail_size;
    }
    pthread_mutex_unlock(&lock);
    // A lost cubin costs only its SASS.
    if (!fits && file != CUBINS) give_up("memory", strerror(ENOMEM));
}

void append(enum file file, const void *record, size_t size) { append_both(file, record, size, "", 0); }

void append_call(enum call_kind kind, uint64_t start, uint64_t end, uint64_t text, uint32_t correlation) {
    struct call call = {start, end, text, kind, this_thread(), correlation, 0};
    append(CALLS, &call, sizeof call);
    call_count++;
}

uint64_t append_blob(enum file file, const void *bytes, size_t size) {
    struct blob_header header = {hash_of(bytes, size), size};
    if (!table_get(&known_blobs, header.hash) && (file != CUBINS || (cubin_bytes += size) < MOST_CUBIN_BYTES)) {
        append_both(file, &header, sizeof header, bytes, size);
        table_put(&known_blobs, header.hash, 1);
    }
    return header.hash;
}

uint64_t append_text(const char *text) { return text ? append_blob(TEXTS, text, strlen(text)) : 0; }

void append_fact(const char *format, ...) {
    char line[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    append_both(FACTS, line, strlen(line), "\n", 1);
}

static bool disk_has_room(size_t size) {
    struct statvfs disk;
    if (statvfs(own_folder, &disk)) return false;
    errno = ENOSPC;
    return !disk.f_blocks || (uint64_t)disk.f_bavail * disk.f_frsize > size + DISK_RESERVE_BYTES;
}

// Opened anew each time: a program may close every descriptor, and then get our number for a file of its own.
static bool write_file(enum file file, const char *bytes, size_t size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", own_folder, names[file]);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (descriptor < 0) return false;
    for (ssize_t written; size && (written = write(descriptor, bytes, size)) > 0; bytes += written) size -= written;
    int error = errno;
    close(descriptor);
    errno = error;
    return !size;
}

// Only the recorder's thread calls this. It blocks all signals, so a file size limit does not kill the program.
void write_output(void) {
    static bool failed;
    pthread_mutex_lock(&lock);
    for (int file = 0; file < FILE_COUNT; file++) {
        struct buffer empty = writing[file];
        writing[file] = waiting[file];
        waiting[file] = empty;
    }
    pthread_mutex_unlock(&lock);
    for (int file = 0; file < FILE_COUNT; file++) {
        struct buffer *buffer = &writing[file];
        // Facts are few, and say why the rest is missing.
        if (buffer->used && file == FACTS) {
            write_file(file, buffer->bytes, buffer->used);
        } else if (buffer->used && !failed) {
            failed = !disk_has_room(buffer->used) || !write_file(file, buffer->bytes, buffer->used);
            if (failed) give_up("disk", strerror(errno));
        }
        buffer->used = 0;
        if (buffer->size > 4 * MIB) {
            free(buffer->bytes);
            *buffer = (struct buffer){0};
        }
    }
}
