// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "cm/cm.h"

static struct ipoib_binding *ipoib_binding_at(const struct rb_node *node)
{
	return rb_entry_safe(node, struct ipoib_binding, node);
}

static int ipoib_binding_cmp(const void *addr, const struct rb_node *node)
{
	return memcmp(addr, &ipoib_binding_at(node)->addr, sizeof(struct ipoib_addr));
}

static bool ipoib_binding_less(struct rb_node *one, const struct rb_node *other)
{
	return ipoib_binding_cmp(&ipoib_binding_at(one)->addr, other) < 0;
}

/* Binds to a channel that has the fewest peers, and of those to the one that it had before. */
static void ipoib_bind(struct ipoib_channels *channels, struct ipoib_binding *binding)
{
	struct ipoib_conn_channel *best = binding->channel;
	unsigned int i;

	if (!best || best->index >= channels->count)
		best = channels->all[0];
	for (i = 0; i < channels->count; i++)
		if (channels->all[i]->peers < best->peers)
			best = channels->all[i];
	binding->channel = best;
	best->peers++;
}

/**
 * ipoib_binding_get() - find the channel for a new connection
 * @cm: connected mode
 * @addr: the peer's link address
 *
 * Context: The mutex held. May sleep.
 * Return: the peer's binding, for ipoib_binding_put(), or NULL for lack of memory.
 */
struct ipoib_binding *ipoib_binding_get(struct ipoib_cm *cm, const struct ipoib_addr *addr)
{
	struct ipoib_channels *channels = &cm->channels;
	struct ipoib_binding *binding;
	struct ipoib_addr key = *addr;

	ipoib_assert_locked(cm->ctx);
	key.flags_qpn &= cpu_to_be32(IPOIB_QPN_MASK);
	binding = ipoib_binding_at(rb_find(&key, &channels->bindings, ipoib_binding_cmp));
	if (!binding) {
		binding = kzalloc(sizeof(*binding), GFP_KERNEL);
		if (!binding)
			return NULL;
		binding->addr = key;
		ipoib_bind(channels, binding);
		rb_add(&binding->node, &channels->bindings, ipoib_binding_less);
		channels->peers++;
	}
	binding->users++;
	return binding;
}

void ipoib_binding_put(struct ipoib_binding *binding)
{
	struct ipoib_channels *channels = &binding->channel->cm->channels;

	if (--binding->users)
		return;
	binding->channel->peers--;
	channels->peers--;
	rb_erase(&binding->node, &channels->bindings);
	kfree(binding);
}

/**
 * ipoib_channels_use() - spread the peers evenly over a new number of channels
 * @cm: connected mode
 * @count: the number, up to that of the channels that have been added
 *
 * A peer moves only if its channel has gone or has more than its share. The caller must then have
 * the connections' owners look at their bindings.
 *
 * Context: The mutex held.
 */
void ipoib_channels_use(struct ipoib_cm *cm, unsigned int count)
{
	struct ipoib_channels *channels = &cm->channels;
	unsigned int most = DIV_ROUND_UP(channels->peers, count);
	unsigned int least = channels->peers / count;
	unsigned int full = channels->peers % count;
	struct ipoib_conn_channel *channel;
	struct rb_node *node;

	ipoib_assert_locked(cm->ctx);
	WRITE_ONCE(channels->count, count);
	ipoib_for_each_channel(channel, cm) {
		unsigned int share = least;

		if (channel->index >= count) {
			share = 0;
		} else if (full && channel->peers >= most) {
			share = most;
			full--;
		}
		channel->surplus = channel->peers - min(channel->peers, share);
		channel->peers -= channel->surplus;
	}
	for (node = rb_first(&channels->bindings); node; node = rb_next(node)) {
		channel = ipoib_binding_at(node)->channel;
		if (!channel->surplus)
			continue;
		channel->surplus--;
		ipoib_bind(channels, ipoib_binding_at(node));
	}
}

/**
 * ipoib_channels_add() - make one more channel, whose NAPIs are disabled
 * @cm: connected mode, which has fewer channels than the netdev can have queues
 * @datagrams: the datagram path's channel, whose moderation the new one gets
 *
 * Context: The RTNL and netdev_lock_ops(). Takes the mutex.
 * Return: 0 or -ENOMEM.
 */
int ipoib_channels_add(struct ipoib_cm *cm, const struct ipoib_channel *datagrams)
{
	struct ipoib_conn_channel *channel = kzalloc(sizeof(*channel), GFP_KERNEL);
	struct ipoib_channels *channels = &cm->channels;

	ASSERT_RTNL();
	if (!channel)
		return -ENOMEM;
	channel->cm = cm;
	channel->index = channels->made;
	ipoib_channel_init_beside(&channel->base, datagrams, channel->index);
	ipoib_senders_init(channel);
	ipoib_srq_init(channel);

	ipoib_lock(cm->ctx);
	channels->all[channel->index] = channel;
	/* Pairs with ipoib_channel_at(). */
	smp_store_release(&channels->made, channel->index + 1);
	ipoib_unlock(cm->ctx);
	return 0;
}

int ipoib_channels_init(struct ipoib_cm *cm)
{
	cm->channels.bindings = RB_ROOT;
	cm->channels.all = kcalloc(cm->ctx->dev->num_tx_queues, sizeof(*cm->channels.all),
				   GFP_KERNEL);
	return cm->channels.all ? 0 : -ENOMEM;
}

/* Takes the NAPIs from the netdev. The counters can still be read. */
void ipoib_channels_cleanup(struct ipoib_cm *cm)
{
	struct ipoib_conn_channel *channel;

	ipoib_for_each_channel(channel, cm)
		ipoib_channel_cleanup(&channel->base);
}

void ipoib_channels_free(struct ipoib_cm *cm)
{
	while (cm->channels.made)
		kfree(cm->channels.all[--cm->channels.made]);
	kfree(cm->channels.all);
}
