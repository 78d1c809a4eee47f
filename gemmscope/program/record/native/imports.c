// Points a loaded file's calls of the C library at functions of ours. LD_PRELOAD would do the same, but to every
// process that the program starts, and programs built with a sanitizer refuse it.
#include "recorder.h"

#include <sys/mman.h>
#include <unistd.h>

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
                              int table, int table_size, replacement *replacement_of) {
    const ElfW(Rela) *relocations = (const void *)tags[table];
    for (size_t index = 0; relocations && index < tags[table_size] / sizeof *relocations; index++) {
        const ElfW(Sym) *symbol = (const ElfW(Sym) *)tags[DT_SYMTAB] + ELF64_R_SYM(relocations[index].r_info);
        if (!symbol->st_name || symbol->st_shndx != SHN_UNDEF) continue;
        uintptr_t function = replacement_of((const char *)tags[DT_STRTAB] + symbol->st_name);
        if (function) redirect(file->dlpi_addr + relocations[index].r_offset, function, file, read_only);
    }
}

void redirect_imports(const struct dl_phdr_info *file, replacement *replacement_of) {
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
    if (tags[DT_TEXTREL] || !tags[DT_SYMTAB] || tags[DT_SYMTAB] < file->dlpi_addr) return;
    redirect_in_table(file, read_only, tags, DT_JMPREL, DT_PLTRELSZ, replacement_of);
    redirect_in_table(file, read_only, tags, DT_RELA, DT_RELASZ, replacement_of);
}
