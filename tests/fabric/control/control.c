// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/ctype.h>

#include "card/card.h"
#include "control/args.h"
#include "control/control.h"
#include "hca/cq.h"
#include "hca/mad.h"
#include "hca/qp.h"
#include "hca/srq.h"
#include "net/capture.h"
#include "net/switch.h"
#include "net/uplink.h"

#define NUMBER(call, key)	((call)->args.number[IBF_KEY_##key])
#define TEXT(call, key)	((call)->args.text[IBF_KEY_##key])
#define K(key)			BIT_ULL(IBF_KEY_##key)
#define PORT_KEYS		(K(HCA) | K(PORT))

#define QP_EVENTS	(GENMASK(IB_EVENT_PATH_MIG_ERR, IB_EVENT_QP_FATAL) | \
			 BIT(IB_EVENT_QP_LAST_WQE_REACHED))
#define SRQ_EVENTS	(BIT(IB_EVENT_SRQ_ERR) | BIT(IB_EVENT_SRQ_LIMIT_REACHED))
#define PORT_EVENTS	(GENMASK(IB_EVENT_SM_CHANGE, IB_EVENT_PORT_ACTIVE) | \
			 BIT(IB_EVENT_CLIENT_REREGISTER) | BIT(IB_EVENT_GID_CHANGE))

struct call {
	struct ibf_args args;
	struct ibf_hca *hca;	/* if the arguments name one */
	struct ibf_nic *nic;
};

struct command {
	const char *name;
	int (*run)(struct call *call);
	u64 required;
	u64 optional;
	bool sleeps;		/* runs without the lock, and without hca and nic */
};

static bool name_is_valid(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum(*c) && *c != '_' && *c != '-')
			return false;
	return *name && strlen(name) < IB_DEVICE_NAME_MAX;
}

static int add_hca(struct call *call, const struct ibf_profile *profile,
		   const struct ibf_bus_ops *bus)
{
	struct ibf_hca_config config = {
		.name = TEXT(call, NAME),
		.bus = bus,
		.ports = NUMBER(call, PORTS),
		.plugged = NUMBER(call, PLUGGED),
	};

	if (!profile || !name_is_valid(config.name) || !is_power_of_2(NUMBER(call, MTU)))
		return -EINVAL;
	config.profile = *profile;
	config.profile.mtu = min(profile->mtu, ib_mtu_int_to_enum(NUMBER(call, MTU)));
	if (TEXT(call, MAX_SGE))
		config.profile.max_sge = NUMBER(call, MAX_SGE);
	config.profile.max_srq_sge = TEXT(call, MAX_SRQ_SGE) ? NUMBER(call, MAX_SRQ_SGE) :
				     min(profile->max_srq_sge, config.profile.max_sge);
	if (TEXT(call, MAX_GROUPS))
		config.profile.max_groups = NUMBER(call, MAX_GROUPS);
	config.profile.max_entries = NUMBER(call, MAX_ENTRIES);
	config.profile.opa_mtu = NUMBER(call, OPA_MTU);
	return ibf_hca_add(&config);
}

static int add_card(struct call *call)
{
	const struct ibf_model *model = ibf_model_find(TEXT(call, CARD));

	if (!model || TEXT(call, PROFILE))
		return -EINVAL;
	if (call->args.given & (K(MAX_SGE) | K(MAX_ENTRIES) | K(OPA_MTU)) ||
	    (TEXT(call, MAX_SRQ_SGE) && (NUMBER(call, MAX_SRQ_SGE) || !model->can_lack_srqs)))
		return -EOPNOTSUPP;
	return add_hca(call, &model->profile, &ibf_card_bus);
}

static int add(struct call *call)
{
	if (TEXT(call, CARD))
		return add_card(call);
	return add_hca(call, ibf_profile_find(TEXT(call, PROFILE) ?: "mlx4"), NULL);
}

static int remove(struct call *call)
{
	return ibf_hca_remove(TEXT(call, HCA));
}

static int cable(struct call *call)
{
	ibf_link_plug(call->nic->port, NUMBER(call, PLUGGED));
	return 0;
}

static int hold(struct call *call)
{
	static const char *const states[] = { "INIT", "ARMED", "ACTIVE" };
	int index = match_string(states, ARRAY_SIZE(states), TEXT(call, STATE));

	if (index < 0)
		return index;
	ibf_port_hold(call->nic->port, IB_PORT_INIT + index);
	return 0;
}

static int silence(struct call *call)
{
	call->nic->faults.silenced = NUMBER(call, ON);
	return 0;
}

static int stall(struct call *call)
{
	call->nic->faults.stalled = NUMBER(call, ON);
	ibf_hca_kick(call->hca);
	return 0;
}

static int set_fault(struct call *call, struct ibf_fault *fault, int value, int detail)
{
	*fault = (struct ibf_fault) {
		.skip = NUMBER(call, SKIP),
		.count = NUMBER(call, COUNT),
		.value = value,
		.detail = detail,
	};
	return 0;
}

static int fail_send(struct call *call)
{
	return set_fault(call, &call->nic->faults.send, NUMBER(call, STATUS), 0);
}

static int fail_recv(struct call *call)
{
	return set_fault(call, &call->nic->faults.recv, NUMBER(call, STATUS), NUMBER(call, FATAL));
}

/* On a card, posting and polling are the provider's work, where no fault can reach. */
static int set_provider_fault(struct call *call, struct ibf_fault *fault, int value, int detail)
{
	return call->hca->bus ? -EOPNOTSUPP : set_fault(call, fault, value, detail);
}

static int refuse_send(struct call *call)
{
	return set_provider_fault(call, &call->nic->faults.post_send, NUMBER(call, ERRNO),
				  NUMBER(call, POSITION));
}

static int refuse_recv(struct call *call)
{
	return set_provider_fault(call, &call->nic->faults.post_recv, NUMBER(call, ERRNO),
				  NUMBER(call, POSITION));
}

static int refuse_srq(struct call *call)
{
	return set_provider_fault(call, &call->hca->faults.post_srq, NUMBER(call, ERRNO),
				  NUMBER(call, POSITION));
}

static int fail_rc_send(struct call *call)
{
	return set_fault(call, &call->nic->faults.rc_send, NUMBER(call, STATUS),
			 NUMBER(call, DLID));
}

static int fail_rc_recv(struct call *call)
{
	return set_fault(call, &call->nic->faults.rc_recv, NUMBER(call, STATUS), 0);
}

static int lose_rc(struct call *call)
{
	return set_fault(call, &call->nic->faults.rc_loss, 0, NUMBER(call, DLID));
}

static int starve_rc(struct call *call)
{
	return set_fault(call, &call->nic->faults.rc_starve, 0, 0);
}

static int deny_access(struct call *call)
{
	return set_fault(call, &call->nic->faults.rc_access, 0, 0);
}

static int last_wqe(struct call *call)
{
	return set_fault(call, &call->hca->faults.last_wqe, NUMBER(call, DELAY_MS), 0);
}

static int lose_interrupt(struct call *call)
{
	return set_fault(call, &call->hca->faults.interrupt, 0, NUMBER(call, CQN));
}

static int fail_poll(struct call *call)
{
	return set_provider_fault(call, &call->hca->faults.poll, 0, NUMBER(call, CQN));
}

static int verb(struct call *call)
{
	int index = ibf_verb_find(TEXT(call, NAME));

	if (index < 0 || (TEXT(call, DELAY_MS) && TEXT(call, ERRNO)))
		return -EINVAL;
	if (TEXT(call, DELAY_MS) && ibf_verb_can_be_slow(call->hca, index))
		return set_fault(call, &call->hca->faults.slow[index], NUMBER(call, DELAY_MS), 0);
	if (!TEXT(call, DELAY_MS) && ibf_verb_can_fail(call->hca, index))
		return set_fault(call, &call->hca->faults.fail[index], NUMBER(call, ERRNO), 0);
	return -EOPNOTSUPP;
}

static int port_event(struct call *call)
{
	if (!(BIT(NUMBER(call, EVENT)) & PORT_EVENTS))
		return -EINVAL;
	if (call->hca->bus)
		return call->hca->bus->feign_event(call->nic, NUMBER(call, EVENT));
	ibf_port_event(call->nic->port, NUMBER(call, EVENT));
	return 0;
}

static int qp_event(struct call *call)
{
	struct ibf_qp *qp = ibf_qp_find(call->hca, NUMBER(call, QPN));

	if (!(BIT(NUMBER(call, EVENT)) & QP_EVENTS))
		return -EINVAL;
	if (!qp)
		return -ENOENT;
	ibf_qp_event(qp, NUMBER(call, EVENT));
	return 0;
}

static int srq_event(struct call *call)
{
	struct ibf_srq *srq = ibf_srq_find(call->hca, NUMBER(call, SRQN));

	if (!(BIT(NUMBER(call, EVENT)) & SRQ_EVENTS))
		return -EINVAL;
	if (!srq)
		return -ENOENT;
	ibf_srq_event(srq, NUMBER(call, EVENT));
	return 0;
}

static int cq_error(struct call *call)
{
	struct ibf_cq *cq = ibf_cq_find(call->hca, NUMBER(call, CQN));

	if (!cq)
		return -ENOENT;
	ibf_cq_kill(cq);
	return 0;
}

static int die(struct call *call)
{
	ibf_hca_die(call->hca, NUMBER(call, LOUDLY));
	return 0;
}

static int inject_grh(struct call *call, struct ibf_packet *pkt)
{
	const int size = sizeof(union ib_gid);

	pkt->has_grh = true;
	pkt->grh.version_tclass_flow = cpu_to_be32(IBF_GRH_VERSION);
	pkt->grh.next_hdr = IBF_GRH_NEXT_HEADER;
	if (ibf_args_hex(TEXT(call, DGID), &pkt->grh.dgid, size) != size ||
	    ibf_args_hex(TEXT(call, SGID), &pkt->grh.sgid, size) != size)
		return -EINVAL;
	if (pkt->grh.dgid.raw[0] == 0xff) {
		pkt->dlid = IBF_MULTICAST_LID;
		pkt->dqpn = IB_MULTICAST_QPN;
	}
	return 0;
}

static int inject(struct call *call)
{
	/* More than any port takes, so that the MTU check can be tried too. */
	static u8 data[2 * IBF_MAX_MTU] __aligned(8);
	int len = ibf_args_hex(TEXT(call, DATA), data, sizeof(data));
	struct ibf_packet pkt = {
		.dlid = call->nic->port->lid,
		.slid = NUMBER(call, SLID),
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.pkey = NUMBER(call, PKEY),
		.dqpn = NUMBER(call, QPN),
		.qkey = NUMBER(call, QKEY),
		.sqpn = NUMBER(call, SOURCE_QPN),
		.len = len,
		.data = data,
	};

	if (len < 0 || (TEXT(call, DGID) && inject_grh(call, &pkt)))
		return -EINVAL;
	ibf_nic_receive(call->nic, &pkt);
	return 0;
}

/* Parses offset:value:mask. Without text the bytes stay empty, and match every MAD. */
static int parse_bytes(char *text, struct ibf_mad_bytes *bytes)
{
	int len;

	if (!text)
		return 0;
	if (kstrtou8(strsep(&text, ":"), 0, &bytes->offset))
		return -EINVAL;
	len = ibf_args_hex(strsep(&text, ":"), bytes->value, IBF_MAD_BYTES);
	if (len <= 0 || ibf_args_hex(text, bytes->mask, IBF_MAD_BYTES) != len ||
	    bytes->offset + len > sizeof(struct ib_mad))
		return -EINVAL;
	bytes->len = len;
	return 0;
}

static int mad_rule(struct call *call)
{
	int action = ibf_mad_action_find(TEXT(call, ACTION));
	struct ibf_mad_rule rule = {
		.id = NUMBER(call, ID),
		.action = action,
		.nic = call->nic,
		.mgmt_class = NUMBER(call, MGMT_CLASS),
		.method = NUMBER(call, METHOD),
		.attribute = NUMBER(call, ATTRIBUTE),
		.delay_ms = NUMBER(call, DELAY_MS),
		.status = NUMBER(call, STATUS),
	};

	if (action < 0 || (call->hca && !call->nic) ||
	    parse_bytes(TEXT(call, PATCH), &rule.patch) ||
	    (action == IBF_MAD_PATCH && !rule.patch.len) ||
	    (action == IBF_MAD_REJECT && !rule.status))
		return -EINVAL;
	for (int i = 0; i < IBF_MAD_MATCHES; i++)
		if (parse_bytes(call->args.text[IBF_KEY_MATCH0 + i], &rule.matches[i]))
			return -EINVAL;
	set_fault(call, &rule.fault, 0, 0);
	return ibf_mad_rule_add(&rule);
}

static int mad_rule_remove(struct call *call)
{
	ibf_mad_rule_remove(NUMBER(call, ID));
	return 0;
}

static int power_switch(struct call *call)
{
	ibf_switch_power(NUMBER(call, ON));
	return 0;
}

static int uplink(struct call *call)
{
	if (call->hca && !call->nic)
		return -EINVAL;
	return ibf_uplink_connect(call->nic ? call->nic->port : NULL);
}

static int capture_start(struct call *call)
{
	return ibf_capture_start(NUMBER(call, SIZE), NUMBER(call, SMPS));
}

static int capture_stop(struct call *call)
{
	ibf_capture_stop();
	return 0;
}

static int clear_violations(struct call *call)
{
	ibf_violations_clear();
	return 0;
}

static int clear_faults(struct call *call)
{
	struct ibf_hca *hca;

	ibf_switch_power(true);
	list_for_each_entry(hca, &ibf_hcas, list)
		ibf_hca_clear_faults(hca);
	ibf_mad_rule_remove(IBF_MAD_ANY);
	return 0;
}

#define FAULT_KEYS (K(COUNT) | K(SKIP))

static const struct command commands[] = {
	{ "add", add, K(NAME),
	  K(PROFILE) | K(CARD) | K(PORTS) | K(PLUGGED) | K(MTU) | K(MAX_SGE) |
	  K(MAX_SRQ_SGE) | K(MAX_GROUPS) | K(MAX_ENTRIES) | K(OPA_MTU), true },
	{ "remove", remove, K(HCA), 0, true },
	{ "die", die, K(HCA), K(LOUDLY) },
	{ "verb", verb, K(HCA) | K(NAME), FAULT_KEYS | K(ERRNO) | K(DELAY_MS) },
	{ "lose_interrupt", lose_interrupt, K(HCA), FAULT_KEYS | K(CQN) },
	{ "fail_poll", fail_poll, K(HCA) | K(CQN), FAULT_KEYS },
	{ "qp_event", qp_event, K(HCA) | K(QPN) | K(EVENT) },
	{ "srq_event", srq_event, K(HCA) | K(SRQN) | K(EVENT) },
	{ "last_wqe", last_wqe, K(HCA), FAULT_KEYS | K(DELAY_MS) },
	{ "refuse_srq", refuse_srq, K(HCA), FAULT_KEYS | K(POSITION) | K(ERRNO) },
	{ "cq_error", cq_error, K(HCA) | K(CQN) },
	{ "cable", cable, PORT_KEYS | K(PLUGGED) },
	{ "hold", hold, PORT_KEYS | K(STATE) },
	{ "silence", silence, PORT_KEYS, K(ON) },
	{ "stall", stall, PORT_KEYS, K(ON) },
	{ "fail_send", fail_send, PORT_KEYS | K(STATUS), FAULT_KEYS },
	{ "fail_recv", fail_recv, PORT_KEYS | K(STATUS), FAULT_KEYS | K(FATAL) },
	{ "refuse_send", refuse_send, PORT_KEYS, FAULT_KEYS | K(POSITION) | K(ERRNO) },
	{ "refuse_recv", refuse_recv, PORT_KEYS, FAULT_KEYS | K(POSITION) | K(ERRNO) },
	{ "fail_rc_send", fail_rc_send, PORT_KEYS | K(STATUS), FAULT_KEYS | K(DLID) },
	{ "fail_rc_recv", fail_rc_recv, PORT_KEYS | K(STATUS), FAULT_KEYS },
	{ "lose_rc", lose_rc, PORT_KEYS, FAULT_KEYS | K(DLID) },
	{ "starve_rc", starve_rc, PORT_KEYS, FAULT_KEYS },
	{ "deny_access", deny_access, PORT_KEYS, FAULT_KEYS },
	{ "port_event", port_event, PORT_KEYS | K(EVENT) },
	{ "inject", inject, PORT_KEYS | K(QPN) | K(QKEY) | K(PKEY) | K(DATA),
	  K(SLID) | K(SOURCE_QPN) | K(DGID) | K(SGID) },
	{ "mad_rule", mad_rule, K(ID) | K(ACTION),
	  PORT_KEYS | FAULT_KEYS | K(MGMT_CLASS) | K(METHOD) | K(ATTRIBUTE) | K(MATCH0) |
	  K(MATCH1) | K(MATCH2) | K(MATCH3) | K(DELAY_MS) | K(PATCH) | K(STATUS) },
	{ "mad_rule_remove", mad_rule_remove, K(ID) },
	{ "switch", power_switch, K(ON) },
	{ "uplink", uplink, 0, PORT_KEYS },
	{ "capture_start", capture_start, 0, K(SIZE) | K(SMPS), true },
	{ "capture_stop", capture_stop },
	{ "clear_violations", clear_violations },
	{ "clear_faults", clear_faults },
};

static int find_targets(struct call *call)
{
	if (!TEXT(call, HCA))
		return TEXT(call, PORT) ? -EINVAL : 0;
	call->hca = ibf_hca_find(TEXT(call, HCA));
	if (!call->hca || NUMBER(call, PORT) > call->hca->node.num_ports)
		return -ENODEV;
	if (TEXT(call, PORT))
		call->nic = ibf_hca_nic(call->hca, NUMBER(call, PORT));
	return 0;
}

static int run(const struct command *command, char *words)
{
	struct call call = {};
	int err = ibf_args_parse(&call.args, words);

	if (err)
		return err;
	if ((call.args.given & ~command->optional) != command->required)
		return -EINVAL;
	if (command->sleeps)
		return command->run(&call);

	spin_lock_irq(&ibf_lock);
	err = find_targets(&call) ?: command->run(&call);
	spin_unlock_irq(&ibf_lock);
	return err;
}

int ibf_control(char *line)
{
	char *words = strim(line);
	const char *name = strsep(&words, " ");

	for (int i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i].name, name))
			return run(&commands[i], words);
	return -EINVAL;
}
