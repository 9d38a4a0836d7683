/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What QEMU's puppets (tests/lab/qemu/puppet.c) and the guest that plays them agree on.
 *
 * A puppet is a PCI function with no behaviour: its BARs are plain memory. Every write to
 * one is also logged, and the puppeteer, another PCI function, interrupts when the log
 * stops being empty. Writing the physical address of a call, shifted right, to the
 * puppeteer's I/O port carries that call out at once.
 */
#ifndef PUPPET_H
#define PUPPET_H

#include <linux/types.h>

#define PUPPETEER_VENDOR	0x1234
#define PUPPETEER_DEVICE	0x7070
#define PUPPET_CALL_SHIFT	5
#define PUPPET_SLOTS		8
#define PUPPET_FIRST_DEVICE	0x10	/* the PCI device number of slot 0, on bus 0 */

enum puppet_op {
	PUPPET_FETCH,		/* moves logged writes into the buffer, and sets the length */
	PUPPET_PLUG,		/* the buffer is a puppet_identity; the function appears */
	PUPPET_UNPLUG,
	PUPPET_DMA_READ,	/* as the puppet, and so through the IOMMU */
	PUPPET_DMA_WRITE,
	PUPPET_BAR_WRITE,	/* the address is an offset into BAR 0; it is not logged */
	PUPPET_INTERRUPT,	/* the address is the MSI-X vector */
};

struct puppet_call {
	__u64 address;
	__u64 buffer;		/* a virtual address of the calling CPU */
	__u64 now;		/* is set to the machine's clock, in nanoseconds */
	__u32 length;
	__u8 op;
	__u8 slot;
	__u8 failed;
};

struct puppet_identity {
	__u16 vendor;
	__u16 device;
	__u16 class;
	/* If not 0, offsets in BAR 0 that read as the machine's clock, big-endian */
	__u16 clock;
	__u16 heartbeat;	/* only its low 32 bits */
};

struct puppet_write {
	union {
		__be32 words[2];
		__u8 bytes[8];
	};
	__u32 offset;
	__u8 slot;
	__u8 bar;
};

#endif
