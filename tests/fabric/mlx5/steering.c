// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <net/ip.h>
#include <linux/ipv6.h>

#include "hca/offload.h"
#include "mlx5/object.h"
#include "mlx5/steering.h"

#define MAX_HOPS	16
#define PORT_BYTES	sizeof(__be16)

enum { TO_TABLE = 1, TO_TIR = 2 };	/* a rule's destination */

struct flow {
	__be32 fields[MLX5_ST_SZ_DW(fte_match_set_lyr_2_4)];	/* laid out as a rule's value is */
	const u8 *addresses;	/* the source and then the destination, or NULL */
	const u8 *ports;	/* likewise */
	u8 address_bytes;
	u8 protocol;
};

static void parse(struct flow *flow, const void *frame, u32 len)
{
	u16 type = len < IBF_IPOIB_HEADER ? 0 : be16_to_cpup(frame);
	const struct ipv6hdr *ip6 = frame + IBF_IPOIB_HEADER;
	const struct iphdr *ip = frame + IBF_IPOIB_HEADER;
	const void *l4 = NULL, *end = frame + len;

	if (type == ETH_P_IP && (void *)(ip + 1) <= end) {
		flow->addresses = (const u8 *)&ip->saddr;
		flow->address_bytes = sizeof(ip->saddr);
		flow->protocol = ip->protocol;
		l4 = ip_is_fragment(ip) ? NULL : (void *)ip + ip->ihl * 4;
	} else if (type == ETH_P_IPV6 && (void *)(ip6 + 1) <= end) {
		flow->addresses = (const u8 *)&ip6->saddr;
		flow->address_bytes = sizeof(ip6->saddr);
		flow->protocol = ip6->nexthdr;
		l4 = ip6 + 1;
	}
	if (l4 && l4 + 2 * PORT_BYTES <= end &&
	    (flow->protocol == IPPROTO_TCP || flow->protocol == IPPROTO_UDP))
		flow->ports = l4;
	MLX5_SET(fte_match_set_lyr_2_4, flow->fields, ethertype, type);
	MLX5_SET(fte_match_set_lyr_2_4, flow->fields, ip_protocol, flow->protocol);
}

/* The rule has the value, and its group the mask. */
static bool matches(struct ibf_card *card, void *rule, const struct flow *flow)
{
	void *group = ibf_object(card, IBF_FLOW_GROUP,
				 MLX5_GET(set_fte_in, rule, flow_context.group_id));
	const __be32 *value = MLX5_ADDR_OF(set_fte_in, rule, flow_context.match_value), *mask;

	if (!group)
		return false;
	mask = MLX5_ADDR_OF(create_flow_group_in, group, match_criteria);
	for (int i = 0; i < ARRAY_SIZE(flow->fields); i++)
		if ((flow->fields[i] ^ value[i]) & mask[i])
			return false;
	return true;
}

static void *first_match(struct ibf_card *card, u32 table, const struct flow *flow)
{
	unsigned long key, first = ibf_object_key(IBF_FLOW_RULE, table << IBF_RULE_BITS);
	void *rule;

	xa_for_each_range(&card->objects, key, rule, first, first + BIT(IBF_RULE_BITS) - 1)
		if (matches(card, rule, flow))
			return rule;
	return NULL;
}

/* Returns NULL if the packet is dropped. Only the first destination of a rule counts. */
static void *find_tir(struct ibf_card *card, u32 number, const struct flow *flow)
{
	for (int hops = 0; hops < MAX_HOPS; hops++) {
		void *table = ibf_object(card, IBF_FLOW_TABLE, number), *rule, *to;
		u8 type;

		if (!table)
			break;
		rule = first_match(card, number, flow);
		if (!rule) {
			number = MLX5_GET(create_flow_table_in, table,
					  flow_table_context.table_miss_id);
			continue;
		}
		to = MLX5_ADDR_OF(set_fte_in, rule, flow_context.destination);
		number = MLX5_GET(dest_format_struct, to, destination_id);
		type = MLX5_GET(dest_format_struct, to, destination_type);
		if (type != TO_TABLE)
			return type == TO_TIR ? ibf_object(card, IBF_TIR, number) : NULL;
	}
	return NULL;
}

static u32 toeplitz(const u8 *key, const u8 *input, u32 len)
{
	u32 hash = 0, window = be32_to_cpup((const __be32 *)key);

	for (u32 bit = 0; bit < 8 * len; bit++) {
		if (input[bit / 8] & 0x80 >> bit % 8)
			hash ^= window;
		window = window << 1 | (key[sizeof(window) + bit / 8] >> (7 - bit % 8) & 1);
	}
	return hash;
}

/* Copies a source and a destination. A symmetric hash takes the smaller first. */
static u32 add_pair(u8 *input, const u8 *pair, u32 len, bool symmetric)
{
	bool turn = symmetric && memcmp(pair, pair + len, len) > 0;

	memcpy(input, pair + turn * len, len);
	memcpy(input + len, pair + !turn * len, len);
	return 2 * len;
}

/* The provider selects both addresses or none, and both ports or none. */
static void take_hash(struct ibf_arrival *arrival, void *context, const struct flow *flow)
{
	u32 len, wanted = MLX5_GET(tirc, context, rx_hash_field_selector_outer.selected_fields);
	bool symmetric = MLX5_GET(tirc, context, rx_hash_symmetric);
	u8 input[2 * (sizeof(struct in6_addr) + PORT_BYTES)];

	if (MLX5_GET(tirc, context, rx_hash_fn) != MLX5_RX_HASH_FN_TOEPLITZ || !flow->addresses ||
	    !(wanted & MLX5_HASH_FIELD_SEL_SRC_IP))
		return;
	len = add_pair(input, flow->addresses, flow->address_bytes, symmetric);
	arrival->hash_type = (flow->address_bytes == sizeof(__be32) ? 1 : 2) << 2;
	if (flow->ports && wanted & MLX5_HASH_FIELD_SEL_L4_SPORT) {
		len += add_pair(input + len, flow->ports, PORT_BYTES, symmetric);
		arrival->hash_type |= (flow->protocol == IPPROTO_TCP ? 1 : 2) << 6;
	}
	arrival->hash = toeplitz(MLX5_ADDR_OF(tirc, context, rx_hash_toeplitz_key), input, len);
}

static struct ibf_card_qp *find_receiver(struct ibf_card *card, void *tir, u32 hash)
{
	void *rqt = ibf_object(card, IBF_RQT, MLX5_GET(create_tir_in, tir, ctx.indirect_table));
	u32 size = rqt ? MLX5_GET(create_rqt_in, rqt, rqt_context.rqt_actual_size) : 0;
	const __be32 *numbers = rqt + MLX5_ST_SZ_BYTES(create_rqt_in);

	return size ? xa_load(&card->qps, be24_to_cpu(numbers[hash % size])) : NULL;
}

struct ibf_qp *ibf_mlx5_steer(struct ibf_qp *underlay, const struct ibf_packet *pkt)
{
	struct ibf_arrival arrival = { .underlay = underlay->ibqp.qp_num };
	struct ibf_card *card = underlay->hca->card;
	struct ibf_card_qp *receiver;
	struct flow flow = {};
	void *tir;

	parse(&flow, pkt->data, pkt->len);
	tir = find_tir(card, to_card_qp(underlay)->root, &flow);
	if (!tir)
		return NULL;
	take_hash(&arrival, MLX5_ADDR_OF(create_tir_in, tir, ctx), &flow);
	receiver = find_receiver(card, tir, arrival.hash);
	if (!receiver || receiver->qp.role != IBF_RECEIVER)
		return NULL;
	if (pkt->len > IBF_IPOIB_HEADER)
		arrival.sum = ~csum_fold(csum_partial(pkt->data + IBF_IPOIB_HEADER,
						      pkt->len - IBF_IPOIB_HEADER, 0));
	receiver->arrival = arrival;
	return &receiver->qp;
}
