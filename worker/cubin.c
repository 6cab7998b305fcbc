#include "worker/cubin.h"

#include <elf.h>
#include <string.h>

static enum status damaged(const char *name)
{
    return FAIL(STATUS_COMPILE_ERROR, "the cubin of '%s' is cut short or damaged", name);
}

/* NVIDIA's tools keep a section's size in 32 bits, and silently let it wrap. */
static enum status check_variables(const char *symbols, uint64_t size, const char *name)
{
    double bytes = 0;
    Elf64_Sym symbol;

    for (uint64_t at = 0; at + sizeof symbol <= size; at += sizeof symbol) {
        memcpy(&symbol, symbols + at, sizeof symbol);
        bytes += (double)symbol.st_size;
    }
    if (bytes <= UINT32_MAX)
        return STATUS_OK;
    return FAIL(STATUS_COMPILE_ERROR,
                "the variables of '%s' must take less than 4 GiB; pass a tensor instead", name);
}

/* The driver would load a cubin for another kind of device as if it had no kernels. */
static enum status check_capability(const Elf64_Ehdr *header, const char *name, int capability)
{
    int own = (int)(header->e_flags >> (header->e_ident[EI_ABIVERSION] < 8 ? 0 : 8)) & 0xff;

    if (own / 10 == capability / 10 && own <= capability)
        return STATUS_OK;
    return FAIL(STATUS_COMPILE_ERROR, "the cubin of '%s' is for sm_%d, and the device is sm_%d",
                name, own, capability);
}

enum status cubin_inspect(struct bytes cubin, const char *name, int capability, bool *is_linked,
                          int64_t *footprint)
{
    const Elf64_Ehdr *header = cubin.data;
    const char *bytes = cubin.data;
    uint64_t size = (uint64_t)cubin.size;
    Elf64_Shdr section;

    if (size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_CUDA)
        return FAIL(STATUS_COMPILE_ERROR, "'%s' is not a cubin, such as nvcc -cubin writes", name);
    if (header->e_shoff > size || header->e_shnum > (size - header->e_shoff) / sizeof section ||
        header->e_phoff > size || header->e_phnum > (size - header->e_phoff) / sizeof(Elf64_Phdr))
        return damaged(name);
    TRY(check_capability(header, name, capability));
    *is_linked = header->e_type == ET_EXEC;
    *footprint = 0;
    for (size_t i = 0; *is_linked && i < header->e_shnum; i++) {
        memcpy(&section, bytes + header->e_shoff + i * sizeof section, sizeof section);
        if (section.sh_type == SHT_NOBITS
                ? section.sh_size > UINT32_MAX
                : section.sh_offset > size || section.sh_size > size - section.sh_offset)
            return damaged(name);
        if (section.sh_type == SHT_SYMTAB)
            TRY(check_variables(bytes + section.sh_offset, section.sh_size, name));
        if (section.sh_flags & SHF_ALLOC)
            *footprint += (int64_t)section.sh_size;
    }
    return STATUS_OK;
}
