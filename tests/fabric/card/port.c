// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "card/port.h"
#include "net/sma.h"

/*
 * mlx4_ib and mlx5_ib hear no events until their probe is over, and count on a link taking
 * longer than that. With sanitizers an emulated probe can take 8 s.
 */
#define TRAINING_NS		((IS_ENABLED(CONFIG_KASAN) ? 18 : 3) * NSEC_PER_SEC)
#define PORT_CHANGE_SHIFT	28

struct port_settings {
	__be32 flags;
	__be32 capabilities;
};

static void set_closed(struct ibf_port *port, bool closed)
{
	port->closed = closed;
	ibf_link_update(port);
}

static void trained(struct ibf_timer *timer)
{
	set_closed(container_of(timer, struct ibf_card_port, training)->port, false);
}

void ibf_card_init_ports(struct ibf_card *card)
{
	for (int i = 0; i < IBF_HCA_PORTS; i++) {
		card->ports[i].port = &card->hca->ports[i + 1];
		ibf_timer_init(&card->ports[i].training, trained);
	}
}

void ibf_card_stop_training(struct ibf_card *card)
{
	for (int i = 0; i < IBF_HCA_PORTS; i++)
		ibf_timer_stop(&card->ports[i].training);
}

static struct ibf_card_port *find_port(struct ibf_card *card, const struct ibf_command *command)
{
	u8 number = command->number;

	return rdma_is_port_valid(&card->hca->ibdev, number) ? &card->ports[number - 1] : NULL;
}

/* A card that is being plugged in gets its links only after the probe, and need not wait. */
enum ibf_status ibf_card_open_port(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_port *port = find_port(card, command);

	if (!port)
		return IBF_BAD_PARAM;
	spin_lock_irq(&ibf_lock);
	if (!card->hca->registered)
		set_closed(port->port, false);
	else if (card->running)
		ibf_timer_start(&port->training, TRAINING_NS);
	spin_unlock_irq(&ibf_lock);
	return IBF_OK;
}

enum ibf_status ibf_card_close_port(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_port *port = find_port(card, command);

	if (!port)
		return IBF_BAD_PARAM;
	spin_lock_irq(&ibf_lock);
	ibf_timer_stop(&port->training);
	set_closed(port->port, true);
	spin_unlock_irq(&ibf_lock);
	return IBF_OK;
}

enum ibf_status ibf_card_set_port(struct ibf_card *card, struct ibf_command *command)
{
	const struct port_settings *settings = command->box;
	struct ibf_card_port *port = find_port(card, command);

	if (!port)
		return IBF_BAD_PARAM;
	spin_lock_irq(&ibf_lock);
	ibf_nic_set_capabilities(ibf_hca_nic(card->hca, port->port->number),
				 be32_to_cpu(settings->capabilities));
	spin_unlock_irq(&ibf_lock);
	return IBF_OK;
}

/* The provider answers the verbs' queries with SMPs of its own. */
static int enter_query(struct ibf_card *card, const struct ib_smp *smp)
{
	switch (smp->attr_id) {
	case IB_SMP_ATTR_PORT_INFO:
		return ibf_verb_enter(card->hca, IBF_QUERY_PORT, NULL);
	case IB_SMP_ATTR_PKEY_TABLE:
		return ibf_verb_enter(card->hca, IBF_QUERY_PKEY, NULL);
	case IB_SMP_ATTR_GUID_INFO:
		return ibf_verb_enter(card->hca, IBF_QUERY_GID, NULL);
	default:
		return 0;
	}
}

enum ibf_status ibf_card_answer_mad(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_port *port = find_port(card, command);
	struct ib_smp *smp = command->box;
	int err;

	if (!port)
		return IBF_BAD_PARAM;
	/* Any other class is that of the performance counters, which stay as they were sent. */
	if (!ibf_mad_class_is_smp(smp->mgmt_class) || !ibf_smp_is_request(smp)) {
		smp->method = IB_MGMT_METHOD_GET_RESP;
		return IBF_OK;
	}
	err = command->variant & IBF_MAD_FROM_THE_WIRE ? 0 : enter_query(card, smp);
	if (err)
		return ibf_status_of(err);
	spin_lock_irq(&ibf_lock);
	ibf_sma_respond(smp, ibf_sma_attribute(port->port, smp));
	spin_unlock_irq(&ibf_lock);
	/* The provider sets this bit, and until then takes it for a failure. */
	smp->status &= ~IB_SMP_DIRECTION;
	return IBF_OK;
}

static void report_state(struct ibf_card *card, u32 port, bool active)
{
	struct mlx4_eqe eqe = {
		.type = MLX4_EVENT_TYPE_PORT_CHANGE,
		.subtype = active ? MLX4_PORT_CHANGE_SUBTYPE_ACTIVE : MLX4_PORT_CHANGE_SUBTYPE_DOWN,
		.event.port_change.port = cpu_to_be32(port << PORT_CHANGE_SHIFT),
	};

	ibf_card_raise(card, &eqe);
}

static void report_change(struct ibf_card *card, const struct ibf_port *port,
			  enum ib_event_type type)
{
	static const u8 changes[] = {
		[IB_EVENT_SM_CHANGE] = MLX4_EQ_PORT_INFO_MSTR_SM_LID_CHANGE_MASK,
		[IB_EVENT_LID_CHANGE] = MLX4_EQ_PORT_INFO_LID_CHANGE_MASK,
		[IB_EVENT_CLIENT_REREGISTER] = MLX4_EQ_PORT_INFO_CLIENT_REREG_MASK,
		[IB_EVENT_GID_CHANGE] = MLX4_EQ_PORT_INFO_GID_PFX_CHANGE_MASK,
	};
	struct mlx4_eqe eqe = {
		.type = MLX4_EVENT_TYPE_PORT_MNG_CHG_EVENT,
		.subtype = type == IB_EVENT_PKEY_CHANGE ? MLX4_DEV_PMC_SUBTYPE_PKEY_TABLE :
							  MLX4_DEV_PMC_SUBTYPE_PORT_INFO,
		.event.port_mgmt_change.port = port->number,
		.event.port_mgmt_change.params.port_info = {
			.mstr_sm_lid = cpu_to_be16(port->sm_lid),
			.port_lid = cpu_to_be16(port->lid),
			.changed_attr = cpu_to_be32(changes[type]),
			.mstr_sm_sl = port->sm_sl,
			.gid_prefix = port->prefix,
		},
	};

	ibf_card_raise(card, &eqe);
}

void ibf_card_port_event(struct ib_event *event)
{
	struct ibf_card *card = to_card(event->device);
	const __be32 error = cpu_to_be32(1);
	u32 port = event->element.port_num;

	/* The providers poll for this one. */
	if (event->event == IB_EVENT_DEVICE_FATAL)
		ibf_card_set_register(card, IBF_CATAS_OFFSET, &error, sizeof(error));
	else if (event->event == IB_EVENT_PORT_ACTIVE || event->event == IB_EVENT_PORT_ERR)
		report_state(card, port, event->event == IB_EVENT_PORT_ACTIVE);
	else if (card->model->reports_changes)
		report_change(card, &card->hca->ports[port], event->event);
}

/* No provider ever reports a new SM. mthca goes by the SM's writes, which we can repeat. */
int ibf_card_feign_event(struct ibf_nic *nic, enum ib_event_type type)
{
	bool of_state = type == IB_EVENT_PORT_ACTIVE || type == IB_EVENT_PORT_ERR;
	struct ibf_packet pkt;
	struct ib_smp smp;
	__be16 attribute;

	if (!nic->hca->registered)
		return -ENODEV;
	if (of_state || (nic->hca->card->model->reports_changes && type != IB_EVENT_SM_CHANGE)) {
		ibf_port_event(nic->port, type);
		return 0;
	}
	if (type != IB_EVENT_CLIENT_REREGISTER && type != IB_EVENT_PKEY_CHANGE)
		return -EOPNOTSUPP;
	attribute = type == IB_EVENT_PKEY_CHANGE ? IB_SMP_ATTR_PKEY_TABLE : IB_SMP_ATTR_PORT_INFO;
	ibf_sma_idle_set(nic->port, attribute, &pkt, &smp);
	ibf_nic_receive(nic, &pkt);
	return 0;
}
