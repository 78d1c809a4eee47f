// CUPTI holds the last records until it is flushed, and many processes end without running their exit handlers:
// multiprocessing's workers call _exit or get SIGTERM, and Ctrl-C kills a native program.
#include "recorder.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// For the kernels that still run. A process that ends this way wants to end now.
#define PATIENCE_NS (20 * MILLISECOND)

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP};

static void on_signal(int number);

static bool has_handler(int number, void (*handler)(int)) {
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == handler;
}

static void on_signal(int number) {
    int error = errno;
    // Otherwise the program has set its own handler since, which calls the one that it found.
    if (has_handler(number, on_signal)) {
        finish_within(PATIENCE_NS);
        signal(number, SIG_DFL);
        kill(getpid(), number);
    }
    errno = error;
}

void release_signals(void) {
    for (size_t index = 0; index < COUNT(fatal_signals); index++)
        if (has_handler(fatal_signals[index], on_signal)) signal(fatal_signals[index], SIG_DFL);
}

static void finish_and_exit(int status) {
    finish_within(PATIENCE_NS);
    _exit(status);
}

// After a KeyboardInterrupt, Python removes its handler and sends itself SIGINT.
static int finish_and_kill(pid_t process, int number) {
    for (size_t index = 0; index < COUNT(fatal_signals); index++)
        if (process == getpid() && number == fatal_signals[index] && has_handler(number, SIG_DFL))
            finish_within(PATIENCE_NS);
    return kill(process, number);
}

static uintptr_t replacement_of(const char *function) {
    if (!strcmp(function, "_exit") || !strcmp(function, "_Exit")) return (uintptr_t)finish_and_exit;
    return strcmp(function, "kill") ? 0 : (uintptr_t)finish_and_kill;
}

// The loader makes some of a file's addresses read-only once it has filled them in.
static void redirect(uintptr_t slot, uintptr_t function, const struct dl_phdr_info *file, const ElfW(Phdr) *read_only) {
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), page = slot & -page_size;
    uintptr_t start = read_only ? file->dlpi_addr + read_only->p_vaddr : 0;
    bool is_protected = read_only && page >= (start & -page_size) && page < ((start + read_only->p_memsz) & -page_size);
    if (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE)) return;
    *(uintptr_t *)slot = function;
    if (is_protected) mprotect((void *)page, page_size, PROT_READ);
}

static void redirect_in_table(const struct dl_phdr_info *file, const ElfW(Phdr) *read_only, const uintptr_t *tags,
                              int table, int table_size) {
    const ElfW(Rela) *relocations = (const void *)tags[table];
    for (size_t index = 0; relocations && index < tags[table_size] / sizeof *relocations; index++) {
        const ElfW(Sym) *symbol = (const ElfW(Sym) *)tags[DT_SYMTAB] + ELF64_R_SYM(relocations[index].r_info);
        uintptr_t function = replacement_of((const char *)tags[DT_STRTAB] + symbol->st_name);
        if (function && symbol->st_shndx == SHN_UNDEF)
            redirect(file->dlpi_addr + relocations[index].r_offset, function, file, read_only);
    }
}

// Points those calls at us, in the executable and in Python's library. LD_PRELOAD would do the same, but to
// every process that the program starts, and programs built with a sanitizer refuse it.
static int redirect_endings(struct dl_phdr_info *file, size_t size, void *data) {
    if (*file->dlpi_name && !starts_with(base_name(file->dlpi_name), "libpython")) return 0;
    const ElfW(Phdr) *read_only = NULL;
    const ElfW(Dyn) *entry = NULL;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        if (segment->p_type == PT_GNU_RELRO) read_only = segment;
        if (segment->p_type == PT_DYNAMIC) entry = (const void *)(file->dlpi_addr + segment->p_vaddr);
    }
    uintptr_t tags[DT_JMPREL + 1] = {0};
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) tags[entry->d_tag] = entry->d_un.d_val;
    // glibc has made these addresses absolute, unless the section is read-only.
    if (tags[DT_TEXTREL] || !tags[DT_SYMTAB] || tags[DT_SYMTAB] < file->dlpi_addr) return 0;
    redirect_in_table(file, read_only, tags, DT_JMPREL, DT_PLTRELSZ);
    redirect_in_table(file, read_only, tags, DT_RELA, DT_RELASZ);
    return 0;
}

void catch_endings(void) {
    each_library(redirect_endings, NULL);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    for (size_t index = 0; index < COUNT(fatal_signals); index++)
        if (has_handler(fatal_signals[index], SIG_DFL)) sigaction(fatal_signals[index], &action, NULL);
}
