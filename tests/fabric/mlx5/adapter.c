// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The commands about a ConnectX-5 as a whole: its capabilities, its life and its ports. */

#include <linux/mlx5/driver.h>

#include "card/cq.h"
#include "card/port.h"
#include "mlx5/command.h"

#define CLOCK_KHZ	USEC_PER_SEC	/* it counts nanoseconds */
#define MAD_UNCHECKED	3		/* the variant of the provider's own queries */

#define CAP(name, value) MLX5_SET(cmd_hca_cap, caps, name, value)

static void describe_limits(void *caps)
{
	CAP(log_max_qp, 17);
	CAP(log_max_qp_sz, 15);
	CAP(log_max_srq, 16);
	CAP(log_max_srq_sz, 15);
	CAP(log_max_cq, 16);
	CAP(log_max_cq_sz, 22);
	CAP(log_max_eq, 6);
	CAP(log_max_mkey, 16);
	CAP(log_max_pd, 16);
	CAP(log_max_mcg, 13);
	CAP(max_qp_mcg, 240);
	CAP(log_max_msg, 30);
	CAP(log_max_rqt_size, 8);
	CAP(max_wqe_sz_sq, IBF_CARD_WQE_BYTES);
	CAP(max_wqe_sz_rq, 512);
	CAP(log_pg_sz, IBF_MLX5_PAGE_SHIFT);
	CAP(log_bf_reg_size, 9);
	CAP(local_ca_ack_delay, 15);
}

static void describe_features(const struct ibf_card *card, void *caps)
{
	u8 ports = card->hca->node.num_ports;

	CAP(port_type, MLX5_CAP_PORT_TYPE_IB);
	CAP(num_ports, ports);
	CAP(xrc, 1);	/* Linux 6.1 insists on it, and makes one SRQ that it never uses */
	CAP(cq_moderation, 1);
#ifdef IBF_HAVE_PERIOD_MODE
	CAP(cq_period_mode_modify, 1);
#endif
	CAP(block_lb_mc, 1);
	CAP(umr_modify_entity_size_disabled, 1);	/* or mlx5_ib fills a cache of regions */
	CAP(device_frequency_khz, CLOCK_KHZ);
	CAP(ts_cqe_to_dest_cqn, 1);	/* as on later cards: mlx5 sets a transmit queue aside */
	CAP(ipoib_basic_offloads, 1);
	/* That path knows only port 1, because a real card has a function for each port. */
	CAP(ipoib_enhanced_offloads, ports == 1 && !card->model->lacks_acceleration);
}

static enum ibf_status query_caps(struct ibf_card *card, struct ibf_message *message)
{
	void *caps = MLX5_ADDR_OF(query_hca_cap_out, message->out, capability);
	void *tables = MLX5_ADDR_OF(flow_table_nic_cap, caps, flow_table_properties_nic_receive);

	if (message->command.variant >> 1 == MLX5_CAP_GENERAL) {
		describe_limits(caps);
		describe_features(card, caps);
	} else if (message->command.variant >> 1 == MLX5_CAP_FLOW_TABLE) {
		MLX5_SET(flow_table_prop_layout, tables, ft_support, 1);
		MLX5_SET(flow_table_prop_layout, tables, modify_root, 1);
		MLX5_SET(flow_table_prop_layout, tables, max_ft_level, 255);
		MLX5_SET(flow_table_prop_layout, tables, log_max_ft_size, 16);
	}
	return IBF_OK;
}

static enum ibf_status query_interfaces(struct ibf_card *card, struct ibf_message *message)
{
	MLX5_SET(query_issi_out, message->out, supported_issi_dw0, BIT(1));
	return IBF_OK;
}

/* The provider asks only for the system's GUID. */
static enum ibf_status query_context(struct ibf_card *card, struct ibf_message *message)
{
	MLX5_SET64(query_hca_vport_context_out, message->out, hca_vport_context.system_image_guid,
		   card->hca->node.guid);
	return IBF_OK;
}

/* No command opens a port: the links train as soon as the card runs. */
static enum ibf_status init_hca(struct ibf_card *card, struct ibf_message *message)
{
	spin_lock_irq(&ibf_lock);
	card->running = !ibf_card_is_resetting(card);
	spin_unlock_irq(&ibf_lock);
	for (u32 port = 1; port <= card->hca->node.num_ports; port++)
		ibf_card_open_port(card, &(struct ibf_command) { .number = port });
	return ibf_card_add_cq(card, IBF_MLX5_NO_CQ, &(struct ibf_cq_layout) { .size = 2 });
}

static enum ibf_status teardown_hca(struct ibf_card *card, struct ibf_message *message)
{
	for (u32 port = 1; port <= card->hca->node.num_ports; port++)
		ibf_card_close_port(card, &(struct ibf_command) { .number = port });
	ibf_card_drop_cq(card, &(struct ibf_command) { .number = IBF_MLX5_NO_CQ });
	ibf_card_close(card);
	return IBF_OK;
}

static enum ibf_status access_register(struct ibf_card *card, struct ibf_message *message)
{
	void *in = MLX5_ADDR_OF(access_register_in, message->in, register_data);
	void *out = MLX5_ADDR_OF(access_register_out, message->out, register_data);
	struct ibf_command setting = { .number = MLX5_GET(pcap_reg, in, local_port), .box = in };

	switch (MLX5_GET(access_register_in, message->in, register_id)) {
	case MLX5_REG_HOST_ENDIANNESS:
	case MLX5_REG_PPCNT:	/* all counters are zero */
		return IBF_OK;
	case MLX5_REG_PCAP:
		return message->command.variant ? IBF_OK : ibf_card_set_port(card, &setting);
	case MLX5_REG_PMTU:
		MLX5_SET(pmtu_reg, out, max_mtu, ib_mtu_enum_to_int(card->hca->node.mtu_cap));
		return IBF_OK;
	case MLX5_REG_PTYS:
		MLX5_SET(ptys_reg, out, ib_link_width_oper, BIT(2));	/* four lanes */
		MLX5_SET(ptys_reg, out, ib_proto_oper, card->hca->node.speed);
		return IBF_OK;
	default:
		return IBF_BAD_PARAM;
	}
}

static enum ibf_status answer_mad(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_command command = {
		.number = MLX5_GET(mad_ifc_in, message->in, port),
		.variant = message->command.variant == MAD_UNCHECKED ? 0 : IBF_MAD_FROM_THE_WIRE,
		.box = MLX5_ADDR_OF(mad_ifc_out, message->out, response_mad_packet),
	};

	memcpy(command.box, MLX5_ADDR_OF(mad_ifc_in, message->in, mad), sizeof(struct ib_mad));
	return ibf_card_answer_mad(card, &command);
}

const struct ibf_mlx5_handler ibf_mlx5_adapter_commands[] = {
	{ MLX5_CMD_OP_MAD_IFC, answer_mad },
	{ MLX5_CMD_OP_NOP },
	{ MLX5_CMD_OP_ENABLE_HCA },
	{ MLX5_CMD_OP_DISABLE_HCA },
	{ MLX5_CMD_OP_QUERY_ISSI, query_interfaces },
	{ MLX5_CMD_OP_SET_ISSI },
	{ MLX5_CMD_OP_QUERY_PAGES },	/* it needs none */
	{ MLX5_CMD_OP_MANAGE_PAGES },	/* Linux 6.1 gives it those all the same */
	{ MLX5_CMD_OP_QUERY_HCA_CAP, query_caps },
	{ MLX5_CMD_OP_SET_HCA_CAP },
	{ MLX5_CMD_OP_INIT_HCA, init_hca },
	{ MLX5_CMD_OP_TEARDOWN_HCA, teardown_hca },
	{ MLX5_CMD_OP_QUERY_ADAPTER },
	{ MLX5_CMD_OP_QUERY_HCA_VPORT_CONTEXT, query_context },
	{ MLX5_CMD_OP_QUERY_Q_COUNTER },
	{ MLX5_CMD_OP_QUERY_VPORT_COUNTER },
	{ MLX5_CMD_OP_ACCESS_REG, access_register },
	{}
};
