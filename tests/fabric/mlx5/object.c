// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "mlx5/object.h"

#define KEY_VARIANTS	256	/* a key is the card's index, and then a byte of the provider's */
#define UAR_PAGES	0x7c	/* the puppet's table of interrupts comes next */

static const struct kind {
	u16 create, destroy;
	u32 end;	/* of its numbers */
} kinds[] = {
	[IBF_PD] = { MLX5_CMD_OP_ALLOC_PD, MLX5_CMD_OP_DEALLOC_PD, SZ_64K },
	[IBF_UAR] = { MLX5_CMD_OP_ALLOC_UAR, MLX5_CMD_OP_DEALLOC_UAR, UAR_PAGES },
	[IBF_XRCD] = { MLX5_CMD_OP_ALLOC_XRCD, MLX5_CMD_OP_DEALLOC_XRCD, SZ_64K },
	[IBF_XRC_SRQ] = { MLX5_CMD_OP_CREATE_XRC_SRQ, MLX5_CMD_OP_DESTROY_XRC_SRQ,
			  IBF_MLX5_FIRST_SRQ },
	[IBF_DOMAIN] = { MLX5_CMD_OP_ALLOC_TRANSPORT_DOMAIN, MLX5_CMD_OP_DEALLOC_TRANSPORT_DOMAIN,
			 SZ_64K },
	[IBF_COUNTER] = { MLX5_CMD_OP_ALLOC_Q_COUNTER, MLX5_CMD_OP_DEALLOC_Q_COUNTER, 256 },
	[IBF_TIS] = { MLX5_CMD_OP_CREATE_TIS, MLX5_CMD_OP_DESTROY_TIS, SZ_64K },
	[IBF_TIR] = { MLX5_CMD_OP_CREATE_TIR, MLX5_CMD_OP_DESTROY_TIR, SZ_64K },
	[IBF_RQT] = { MLX5_CMD_OP_CREATE_RQT, MLX5_CMD_OP_DESTROY_RQT, SZ_64K },
	[IBF_FLOW_TABLE] = { MLX5_CMD_OP_CREATE_FLOW_TABLE, MLX5_CMD_OP_DESTROY_FLOW_TABLE,
			     SZ_64K },
	[IBF_FLOW_GROUP] = { MLX5_CMD_OP_CREATE_FLOW_GROUP, MLX5_CMD_OP_DESTROY_FLOW_GROUP,
			     SZ_64K },
};

/* The first number in a range whose sum with base is not in the table, or 0 */
u32 ibf_free_number(struct xarray *table, unsigned long base, u32 first, u32 end)
{
	for (u32 number = first; number < end; number++)
		if (!xa_load(table, base + number))
			return number;
	return 0;
}

/* Those who have found the item hold the lock. */
static void release(void *item)
{
	spin_lock_irq(&ibf_lock);
	kfree(item);
	spin_unlock_irq(&ibf_lock);
}

/* Frees the item that was there, or on failure the new one. */
static enum ibf_status store(struct xarray *table, unsigned long key, void *item)
{
	void *old;

	if (!item)
		return IBF_INTERNAL_ERROR;
	old = xa_store(table, key, item, GFP_KERNEL);
	release(xa_is_err(old) ? item : old);
	return ibf_status_of(xa_err(old));
}

static enum ibf_status discard(struct xarray *table, unsigned long key)
{
	void *old = xa_erase(table, key);
	enum ibf_status status = old ? IBF_OK : IBF_BAD_STATE;

	release(old);
	return status;
}

/* The copy takes some of the zeros behind the message, which end a list that is empty. */
static enum ibf_status keep(struct ibf_card *card, enum ibf_kind kind, u32 number,
			    const struct ibf_message *message)
{
	return store(&card->objects, ibf_object_key(kind, number),
		     kmemdup(message->in, message->len + sizeof(__be64), GFP_KERNEL));
}

static enum ibf_kind kind_of(const struct ibf_message *message)
{
	enum ibf_kind kind = 0;

	while (kinds[kind].create != message->command.op &&
	       kinds[kind].destroy != message->command.op)
		kind++;
	return kind;
}

static enum ibf_status create(struct ibf_card *card, struct ibf_message *message)
{
	enum ibf_kind kind = kind_of(message);
	u32 number = ibf_free_number(&card->objects, ibf_object_key(kind, 0), IBF_MLX5_FIRST_NUMBER,
				     kinds[kind].end);

	ibf_message_answer(message, number);
	return number ? keep(card, kind, number, message) : IBF_EXCEEDS_LIMIT;
}

static enum ibf_status destroy(struct ibf_card *card, struct ibf_message *message)
{
	enum ibf_kind kind = kind_of(message);
	u32 number = message->command.number;

	if (kind == IBF_FLOW_TABLE)
		number = MLX5_GET(destroy_flow_table_in, message->in, table_id);
	else if (kind == IBF_FLOW_GROUP)
		number = MLX5_GET(destroy_flow_group_in, message->in, group_id);
	return discard(&card->objects, ibf_object_key(kind, number));
}

/* Loopback is always on, as mlx5 sets it for IPoIB. So only a new hash matters. */
static enum ibf_status modify_tir(struct ibf_card *card, struct ibf_message *message)
{
	void *old = ibf_object(card, IBF_TIR, message->command.number);

	static_assert(MLX5_BYTE_OFF(create_tir_in, ctx) == MLX5_BYTE_OFF(modify_tir_in, ctx));
	if (!old || !MLX5_GET(modify_tir_in, message->in, bitmask.hash))
		return old ? IBF_OK : IBF_BAD_STATE;
	MLX5_SET(modify_tir_in, message->in, ctx.indirect_table,
		 MLX5_GET(create_tir_in, old, ctx.indirect_table));
	return keep(card, IBF_TIR, message->command.number, message);
}

static enum ibf_status modify_rqt(struct ibf_card *card, struct ibf_message *message)
{
	static_assert(MLX5_BYTE_OFF(create_rqt_in, rqt_context) ==
		      MLX5_BYTE_OFF(modify_rqt_in, ctx));
	if (!ibf_object(card, IBF_RQT, message->command.number))
		return IBF_BAD_STATE;
	return keep(card, IBF_RQT, message->command.number, message);
}

static enum ibf_status set_or_delete_rule(struct ibf_card *card, struct ibf_message *message)
{
	u32 table = MLX5_GET(set_fte_in, message->in, table_id);
	u32 number = table << IBF_RULE_BITS | (u16)MLX5_GET(set_fte_in, message->in, flow_index);

	if (!ibf_object(card, IBF_FLOW_TABLE, table))
		return IBF_BAD_STATE;
	if (message->command.op == MLX5_CMD_OP_SET_FLOW_TABLE_ENTRY)
		return keep(card, IBF_FLOW_RULE, number, message);
	return discard(&card->objects, ibf_object_key(IBF_FLOW_RULE, number));
}

/* The key of the region with this index, or 0 */
static unsigned long find_key(struct ibf_card *card, u32 index)
{
	unsigned long key = index * KEY_VARIANTS;

	return xa_find(&card->regions, &key, key + KEY_VARIANTS - 1, XA_PRESENT) ? key : 0;
}

static enum ibf_status add_region(struct ibf_card *card, struct ibf_message *message)
{
	void *context = MLX5_ADDR_OF(create_mkey_in, message->in, memory_key_mkey_entry);
	struct ibf_region region = {
		.index = IBF_MLX5_FIRST_NUMBER,
		.physical = MLX5_GET(mkc, context, access_mode_1_0) == MLX5_MKC_ACCESS_MODE_PA,
	};

	while (find_key(card, region.index))
		region.index++;
	ibf_message_answer(message, region.index);
	return store(&card->regions, region.index * KEY_VARIANTS + MLX5_GET(mkc, context, mkey_7_0),
		     kmemdup(&region, sizeof(region), GFP_KERNEL));
}

static enum ibf_status drop_region(struct ibf_card *card, struct ibf_message *message)
{
	return discard(&card->regions, find_key(card, message->command.number));
}

const struct ibf_mlx5_handler ibf_mlx5_object_commands[] = {
	{ MLX5_CMD_OP_ALLOC_PD, create },
	{ MLX5_CMD_OP_DEALLOC_PD, destroy },
	{ MLX5_CMD_OP_ALLOC_UAR, create },
	{ MLX5_CMD_OP_DEALLOC_UAR, destroy },
	{ MLX5_CMD_OP_ALLOC_XRCD, create },
	{ MLX5_CMD_OP_DEALLOC_XRCD, destroy },
	{ MLX5_CMD_OP_CREATE_XRC_SRQ, create },
	{ MLX5_CMD_OP_DESTROY_XRC_SRQ, destroy },
	{ MLX5_CMD_OP_ALLOC_TRANSPORT_DOMAIN, create },
	{ MLX5_CMD_OP_DEALLOC_TRANSPORT_DOMAIN, destroy },
	{ MLX5_CMD_OP_ALLOC_Q_COUNTER, create },
	{ MLX5_CMD_OP_DEALLOC_Q_COUNTER, destroy },
	{ MLX5_CMD_OP_CREATE_TIS, create },
	{ MLX5_CMD_OP_DESTROY_TIS, destroy },
	{ MLX5_CMD_OP_CREATE_TIR, create },
	{ MLX5_CMD_OP_MODIFY_TIR, modify_tir },
	{ MLX5_CMD_OP_DESTROY_TIR, destroy },
	{ MLX5_CMD_OP_CREATE_RQT, create },
	{ MLX5_CMD_OP_MODIFY_RQT, modify_rqt },
	{ MLX5_CMD_OP_DESTROY_RQT, destroy },
	{ MLX5_CMD_OP_CREATE_FLOW_TABLE, create },
	{ MLX5_CMD_OP_DESTROY_FLOW_TABLE, destroy },
	{ MLX5_CMD_OP_CREATE_FLOW_GROUP, create },
	{ MLX5_CMD_OP_DESTROY_FLOW_GROUP, destroy },
	{ MLX5_CMD_OP_SET_FLOW_TABLE_ENTRY, set_or_delete_rule },
	{ MLX5_CMD_OP_DELETE_FLOW_TABLE_ENTRY, set_or_delete_rule },
	{ MLX5_CMD_OP_CREATE_MKEY, add_region },
	{ MLX5_CMD_OP_DESTROY_MKEY, drop_region },
	{}
};
