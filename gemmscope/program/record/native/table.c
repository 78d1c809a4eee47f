// A hash table from one 64-bit number to another. Neither is ever 0.
#include "recorder.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t mixed(uint64_t number) {
    number = (number ^ number >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return number ^ number >> 29;
}

uint64_t hash_of(const void *bytes, size_t size) {
    uint64_t hash = mixed(size), word;
    const char *next = bytes;
    for (; size >= sizeof word; next += sizeof word, size -= sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = mixed(hash ^ word);
    }
    word = 0;
    memcpy(&word, next, size);
    return mixed(mixed(hash ^ word)) | 1;
}

static struct entry *slot(const struct table *table, uint64_t key) {
    size_t index = mixed(key) & (table->size - 1);
    while (table->entries[index].key && table->entries[index].key != key) index = (index + 1) & (table->size - 1);
    return &table->entries[index];
}

static bool grow(struct table *table) {
    struct table larger = {.size = table->size ? 2 * table->size : 1024, .used = table->used};
    if (!(larger.entries = calloc(larger.size, sizeof *larger.entries))) return false;
    for (size_t index = 0; index < table->size; index++)
        if (table->entries[index].key) *slot(&larger, table->entries[index].key) = table->entries[index];
    free(table->entries);
    *table = larger;
    return true;
}

uint64_t table_get(struct table *table, uint64_t key) {
    pthread_mutex_lock(&lock);
    uint64_t value = table->size ? slot(table, key)->value : 0;
    pthread_mutex_unlock(&lock);
    return value;
}

// Every table is a cache, so without memory the entry is just not kept.
void table_put(struct table *table, uint64_t key, uint64_t value) {
    pthread_mutex_lock(&lock);
    if (2 * table->used < table->size || grow(table)) {
        struct entry *entry = slot(table, key);
        table->used += !entry->key;
        *entry = (struct entry){key, value};
    }
    pthread_mutex_unlock(&lock);
}
