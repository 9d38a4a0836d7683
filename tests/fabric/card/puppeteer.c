// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/pci.h>

#include "card/puppeteer.h"
#include "engine.h"

#define WRITES_PER_FETCH 16

static struct pci_dev *device;
static struct puppet_call *call;
static void (*take_write)(const struct puppet_write *write);

bool ibf_puppeteer_present(void)
{
	return device;
}

/* Returns whether it worked. The buffer is written to if the call reads something. */
bool ibf_puppet_call(u8 slot, enum puppet_op op, u64 address, const void *buffer, u32 len)
{
	*call = (struct puppet_call) {
		.op = op,
		.slot = slot,
		.address = address,
		.buffer = (uintptr_t)buffer,
		.length = len,
	};
	barrier();
	outl(virt_to_phys(call) >> PUPPET_CALL_SHIFT, pci_resource_start(device, 0));
	barrier();
	return !call->failed;
}

/* The clock that a card's registers show, as of the latest call */
u64 ibf_puppeteer_clock(void)
{
	return call->now;
}

/*
 * Takes the writes that have been logged. The interrupt may be on its way to another CPU,
 * so this also comes before any decision that a doorbell could have changed.
 */
void ibf_puppeteer_catch_up(void)
{
	static struct puppet_write writes[WRITES_PER_FETCH];
	static bool busy;
	u32 count;

	if (busy)
		return;
	busy = true;
	do {
		if (WARN_ON(!ibf_puppet_call(0, PUPPET_FETCH, 0, writes, sizeof(writes))))
			break;
		count = call->length / sizeof(*writes);
		for (u32 i = 0; i < count; i++)
			take_write(&writes[i]);
	} while (count == WRITES_PER_FETCH);
	busy = false;
}

/* The instruction counter knows this function by its name. */
static irqreturn_t ibf_puppeteer_interrupt(int irq, void *unused)
{
	spin_lock(&ibf_lock);
	ibf_puppeteer_catch_up();
	spin_unlock(&ibf_lock);
	return IRQ_HANDLED;
}

static int start(void)
{
	int err = pci_alloc_irq_vectors(device, 1, 1, PCI_IRQ_MSI);

	if (err < 0)
		return err;
	pci_set_master(device);
	err = request_irq(pci_irq_vector(device, 0), ibf_puppeteer_interrupt, 0, KBUILD_MODNAME,
			  NULL);
	if (err)
		pci_free_irq_vectors(device);
	return err;
}

/* A guest without a puppeteer has only software HCAs. */
int ibf_puppeteer_init(void (*written)(const struct puppet_write *write))
{
	int err = -ENOMEM;

	device = pci_get_device(PUPPETEER_VENDOR, PUPPETEER_DEVICE, NULL);
	if (!device)
		return 0;
	take_write = written;
	call = kmalloc(BIT(PUPPET_CALL_SHIFT), GFP_KERNEL);
	if (!call)
		goto put;
	err = pci_enable_device(device);
	if (err)
		goto put;
	err = start();
	if (!err)
		return 0;
	pci_disable_device(device);
put:
	kfree(call);
	pci_dev_put(device);
	return err;
}

void ibf_puppeteer_exit(void)
{
	if (!device)
		return;
	free_irq(pci_irq_vector(device, 0), NULL);
	pci_free_irq_vectors(device);
	pci_disable_device(device);
	kfree(call);
	pci_dev_put(device);
}
