// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A card's life: it is plugged in, runs its firmware, is reset, and is pulled out. */

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/pci.h>

#include "card/card.h"
#include "card/cq.h"
#include "card/group.h"
#include "card/port.h"
#include "card/puppeteer.h"
#include "card/qp.h"
#include "card/receive.h"
#include "card/send.h"
#include "mlx5/steering.h"

#define HUNG_POLL_MS	100

/* Changed under the lock, while HCAs are added and removed one at a time */
static struct ibf_card *cards[PUPPET_SLOTS];

const struct ibf_model *ibf_model_find(const char *name)
{
	static const struct ibf_model *const models[] = {
		&ibf_connectx5, &ibf_connectx5_plain, &ibf_connectx3, &ibf_arbel, &ibf_tavor,
	};

	for (int i = 0; i < ARRAY_SIZE(models); i++)
		if (!strcmp(models[i]->profile.name, name))
			return models[i];
	return NULL;
}

void ibf_card_set_register(struct ibf_card *card, u32 offset, const void *value, u32 len)
{
	ibf_puppet_call(card->slot, PUPPET_BAR_WRITE, offset, value, len);
}

/* Stops the card in this instant. Its thread then resets it. */
void ibf_card_stop(struct ibf_card *card)
{
	card->running = false;
	WRITE_ONCE(card->hca->health, IBF_RESETTING);
	kfifo_reset(&card->commands);
	memset(card->eqs, 0, sizeof(card->eqs));
	memset(card->eq_of_event, 0, sizeof(card->eq_of_event));
	ibf_card_stop_training(card);
	wake_up(&card->wakeup);
}

void ibf_card_written(const struct puppet_write *write)
{
	struct ibf_card *card = cards[write->slot];

	if (!card)
		return;
	card->hca->count.mmio_writes++;
	if (!card->model->family->written(card, write) && card->running)
		card->model->doorbell(card, write);
}

/* Whose a new object is. ib_core makes its QPs before any other client hears of the card. */
struct ibf_pd *ibf_card_pd(struct ibf_card *card)
{
	const struct ibf_nic *last = ibf_hca_nic(card->hca, card->hca->node.num_ports);

	return last->mad_qps[IBF_QPN_GSI] ? &card->client_pd : &card->core_pd;
}

/* For a table whose items came from kmalloc(), and that nobody reads any more */
void ibf_table_empty(struct xarray *table)
{
	unsigned long index;
	void *item;

	xa_for_each(table, index, item)
		kfree(item);
	xa_destroy(table);
}

static void forget_objects(struct ibf_card *card)
{
	ibf_card_forget_groups(card);
	ibf_card_forget_qps(card);
	ibf_card_forget_srqs(card);
	ibf_card_forget_cqs(card);
	ibf_card_forget_memory(card);
	ibf_table_empty(&card->objects);
}

/* The provider is about to free the memory of all that is left. */
void ibf_card_close(struct ibf_card *card)
{
	if (!xa_empty(&card->qps) || !xa_empty(&card->cqs) || !xa_empty(&card->srqs) ||
	    card->hca->num_groups)
		ibf_violation(&card->hca->ibdev, IBF_RULE_LEFT_ON_CARD,
			      "it is closed with a queue or an attachment");
	forget_objects(card);
}

static void finish_reset(struct ibf_card *card)
{
	forget_objects(card);
	spin_lock_irq(&ibf_lock);
	if (card->model->family->recovered)
		card->model->family->recovered(card);
	ibf_hca_restart(card->hca);
	spin_unlock_irq(&ibf_lock);
}

static bool has_work(struct ibf_card *card)
{
	return ibf_card_is_resetting(card) || !kfifo_is_empty(&card->commands) ||
	       kthread_should_stop();
}

static int run_firmware(void *data)
{
	struct ibf_card *card = data;
	struct ibf_command command;

	while (!kthread_should_stop()) {
		if (ibf_card_is_resetting(card))
			finish_reset(card);
		else if (READ_ONCE(card->hca->health) == IBF_HUNG)
			msleep(HUNG_POLL_MS);
		else if (kfifo_out_spinlocked(&card->commands, &command, 1, &ibf_lock))
			card->model->family->run(card, &command);
		wait_event_idle(card->wakeup, has_work(card));
	}
	return 0;
}

static bool init_pd(struct ibf_card *card, struct ibf_pd *pd, const char *owner)
{
	pd->ibpd.device = &card->hca->ibdev;
	pd->dma_key = IBF_CARD_DMA_KEY;
	pd->owner = ibf_owner_get(owner);
	return pd->owner;
}

static int init_card(struct ibf_card *card, struct ibf_hca *hca)
{
	struct xarray *tables[] = { &card->icm, &card->mtts, &card->regions, &card->groups,
				    &card->cqs, &card->srqs, &card->qps, &card->objects };

	card->hca = hca;
	card->model = ibf_model_find(hca->profile.name);
	for (int i = 0; i < ARRAY_SIZE(tables); i++)
		xa_init(tables[i]);
	xa_init_flags(&card->rules, XA_FLAGS_ALLOC1);
	INIT_KFIFO(card->commands);
	init_waitqueue_head(&card->wakeup);
	ibf_card_init_ports(card);
	hca->ibdev.node_type = hca->node.type;
	hca->ibdev.phys_port_cnt = hca->node.num_ports;
	if (!init_pd(card, &card->core_pd, "ib_core") ||
	    !init_pd(card, &card->client_pd, "client") ||
	    dev_set_name(&hca->ibdev.dev, "%s", hca->name))
		return -ENOMEM;

	card->firmware = kthread_run(run_firmware, card, "firmware/%s", hca->name);
	if (IS_ERR(card->firmware))
		return PTR_ERR(card->firmware);
	/* Providers spin while a command runs, so it must preempt them as if it had its own CPU. */
	sched_set_fifo(card->firmware);
	return 0;
}

/* There may be none: an administrator can remove it too. */
static void remove_function(u8 slot)
{
	unsigned int devfn = PCI_DEVFN(PUPPET_FIRST_DEVICE + slot, 0);
	struct pci_dev *function = pci_get_domain_bus_and_slot(0, 0, devfn);

	if (function)
		pci_stop_and_remove_bus_device_locked(function);
	pci_dev_put(function);
}

/* A kernel that ended in kexec has left its cards behind, without their firmware. */
void ibf_cards_init(void)
{
	for (u8 slot = 0; slot < PUPPET_SLOTS && ibf_puppeteer_present(); slot++) {
		remove_function(slot);
		spin_lock_irq(&ibf_lock);
		ibf_puppet_call(slot, PUPPET_UNPLUG, 0, NULL, 0);
		ibf_puppeteer_catch_up();
		spin_unlock_irq(&ibf_lock);
	}
}

static int plug_in(struct ibf_hca *hca)
{
	struct ibf_card *card;
	u8 slot = 0;
	int err;

	if (!ibf_puppeteer_present())
		return -ENODEV;
	while (cards[slot])
		if (++slot == PUPPET_SLOTS)
			return -EXFULL;
	card = kvzalloc(sizeof(*card), GFP_KERNEL);
	err = card ? init_card(card, hca) : -ENOMEM;
	if (err) {
		kvfree(card);
		return err;
	}
	card->slot = slot;
	snprintf(hca->parent_name, sizeof(hca->parent_name), "0000:00:%02x.0",
		 PUPPET_FIRST_DEVICE + slot);

	spin_lock_irq(&ibf_lock);
	hca->card = card;
	cards[slot] = card;
	ibf_puppet_call(slot, PUPPET_PLUG, 0, &card->model->identity,
			sizeof(card->model->identity));
	if (card->model->family->power_on)
		card->model->family->power_on(card);
	spin_unlock_irq(&ibf_lock);

	pci_lock_rescan_remove();
	pci_rescan_bus(pci_find_bus(0, 0));
	pci_unlock_rescan_remove();
	return 0;
}

static void unplug(struct ibf_hca *hca)
{
	struct ibf_card *card = hca->card;

	remove_function(card->slot);
	spin_lock_irq(&ibf_lock);
	ibf_puppeteer_catch_up();
	cards[card->slot] = NULL;
	ibf_card_stop(card);
	ibf_puppet_call(card->slot, PUPPET_UNPLUG, 0, NULL, 0);
	spin_unlock_irq(&ibf_lock);
	kthread_stop(card->firmware);
	forget_objects(card);

	spin_lock_irq(&ibf_lock);
	ibf_node_power(&hca->node, false);
	hca->card = NULL;
	spin_unlock_irq(&ibf_lock);
	kvfree(card);
}

static void port_event(struct ib_event *event)
{
	to_card(event->device)->model->family->port_event(event);
}

const struct ibf_bus_ops ibf_card_bus = {
	.plug_in = plug_in,
	.unplug = unplug,
	.dma = ibf_card_dma,
	.look_at_rq = ibf_card_look_at_rq,
	.look_at_cq = ibf_card_look_at_cq,
	.fetch_send = ibf_card_fetch_send,
	.fetch_recv = ibf_card_fetch_recv,
	.steer = ibf_mlx5_steer,
	.complete = ibf_card_complete,
	.event = port_event,
	.feign_event = ibf_card_feign_event,
};
