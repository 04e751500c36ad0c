// Starts an x86_64 vmlinux, which QEMU's -kernel takes only if it has CONFIG_PVH.
//
// This is the setup part of a bzImage (Documentation/arch/x86/boot.rst in Linux), and
// vm/boot_kernel.cc puts the uncompressed kernel behind it. So QEMU runs its firmware as for any
// other kernel, and the guest finds its processors and timers in that firmware's ACPI or MP tables.
// QEMU loads this file at BASE and fills in the header. The code adds the memory map, enters 64-bit
// mode, and hands the first page to the kernel as its boot_params.

#define BASE 0x10000
#define AT(label) (label - start)
#define MOST_RANGES 128

	.text
	.code16
start:
	.org 0x1e8
range_count:
	.byte 0

	.org 0x1f1
	.byte AT(end) / 512 - 1		// setup_sects
	.org 0x1fe
	.word 0xaa55
	// The firmware jumps here. A short jump is all that fits, and it cannot leave this page.
	.byte 0xeb, after_header - signature
signature:
	.ascii "HdrS"
	.word 0x20c			// version
	.org 0x211
	.byte 1				// loadflags: the rest of the file goes to 1 MiB
	.org 0x214
kernel_entry:
	.long 0				// code32_start, which vm/boot_kernel.cc sets
	.org 0x22c
	.long 0x7fffffff		// initrd_addr_max
	.long 0x200000			// kernel_alignment
	.org 0x238
	.long 2047			// cmdline_size
	.org 0x270
after_header:
	ljmp $BASE / 16, $AT(read_memory_map)

	.org 0x2d0
ranges:

	.org 0x1000
read_memory_map:
	mov %cs, %ax
	mov %ax, %ds
	mov %ax, %es
	mov $AT(ranges), %di
	xor %ebx, %ebx
next_range:
	mov $0xe820, %eax
	mov $20, %ecx
	mov $0x534d4150, %edx		// "SMAP"
	int $0x15
	jc enter_64_bit_mode
	add $20, %di
	incb AT(range_count)
	cmpb $MOST_RANGES, AT(range_count)
	je enter_64_bit_mode
	test %ebx, %ebx
	jnz next_range

enter_64_bit_mode:
	cli
	lgdtl AT(descriptor_table)
	mov $0x20, %eax			// physical address extension
	mov %eax, %cr4
	mov $BASE + AT(page_tables), %eax
	mov %eax, %cr3
	mov $0xc0000080, %ecx		// EFER
	rdmsr
	or $0x100, %eax			// long mode
	wrmsr
	mov $0x80000031, %eax		// paging and protection
	mov %eax, %cr0
	ljmpl $0x10, $BASE + AT(enter_kernel)

	.code64
enter_kernel:
	mov $0x18, %eax
	mov %eax, %ds
	mov %eax, %es
	mov %eax, %ss
	mov $BASE + AT(page_tables), %esp
	mov $BASE, %esi
	mov AT(kernel_entry)(%rsi), %eax
	jmp *%rax

	.balign 8
descriptors:
	.quad 0, 0, 0x00af9a000000ffff, 0x00cf92000000ffff	// 0x10 is code, and 0x18 data
descriptor_table:
	.word descriptor_table - descriptors - 1
	.long BASE + AT(descriptors)

	// The first GiB is mapped to itself, in pages of 2 MiB.
	.org 0x2000
page_tables:
	.quad BASE + 0x3000 + 3
	.org 0x3000
	.quad BASE + 0x4000 + 3
	.org 0x4000
	.set page, 0
	.rept 512
	.quad page + 0x83
	.set page, page + 0x200000
	.endr
end:
