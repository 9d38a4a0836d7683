// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Forwards by the tables that the subnet manager wrote, and by nothing else. */

#include <linux/module.h>

#include "engine.h"
#include "net/capture.h"
#include "net/sma.h"
#include "net/switch.h"

#define SWITCH_GUID		((u64)IB_OPENIB_OUI << 40 | 0xff)
#define MAX_PORTS		254
#define MAX_MLIDS		(IBF_PERMISSIVE_LID - IBF_MULTICAST_LID)
#define NO_PORT			0xff
#define LIDS_PER_BLOCK		64
#define MLIDS_PER_BLOCK		32
#define PORTS_PER_MASK		16
#define MFT_BLOCK_MASK		0x1ff
#define MFT_POSITION_SHIFT	28
#define LIFE_TIME_MASK		0xf8
#define PORT_STATE_CHANGE	0x04
#define TRAP_DELAY_NS		NSEC_PER_MSEC
#define TRAP_REPEAT_NS		NSEC_PER_SEC

static unsigned int switch_ports = 36;
module_param(switch_ports, uint, 0444);
MODULE_PARM_DESC(switch_ports, "Ports on the switch, 1 to 254 (default 36)");

static unsigned int switch_mlids = 1024;
module_param(switch_mlids, uint, 0444);
MODULE_PARM_DESC(switch_mlids, "Multicast LIDs that the switch can forward (default 1024)");

struct switch_info {
	__be16 linear_cap;
	__be16 random_cap;
	__be16 multicast_cap;
	__be16 linear_top;
	u8 default_ports[3];
	u8 life_state;
} __packed;

struct port_mask {
	u16 words[DIV_ROUND_UP(MAX_PORTS + 1, PORTS_PER_MASK)];
};

static struct {
	struct ibf_node node;
	u8 lft[IBF_MULTICAST_LID];
	u16 lft_top;
	struct port_mask *mft;
	u8 life_state;
	struct ibf_timer trap_timer;
	u64 trap_tid;
	struct {
		u64 unicast, multicast, multicast_unforwarded, smps, traps, trap_represses;
		u64 drop_no_route, drop_port_state, drop_mtu;
	} count;
} sw;

static u16 switch_info(struct ib_smp *smp)
{
	struct switch_info *info = (struct switch_info *)smp->data;

	if (ibf_smp_is_set(smp)) {
		if (be16_to_cpu(info->linear_top) >= ARRAY_SIZE(sw.lft))
			return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
		sw.lft_top = be16_to_cpu(info->linear_top);
		/* Writing a one clears PortStateChange. */
		sw.life_state = (info->life_state & LIFE_TIME_MASK) |
				(sw.life_state & ~info->life_state & PORT_STATE_CHANGE);
	}
	memset(smp->data, 0, sizeof(smp->data));
	info->linear_cap = cpu_to_be16(ARRAY_SIZE(sw.lft));
	info->multicast_cap = cpu_to_be16(switch_mlids);
	info->linear_top = cpu_to_be16(sw.lft_top);
	info->life_state = sw.life_state;
	return 0;
}

static u16 linear_table(struct ib_smp *smp)
{
	u32 block = be32_to_cpu(smp->attr_mod);

	if (block >= ARRAY_SIZE(sw.lft) / LIDS_PER_BLOCK)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	if (ibf_smp_is_set(smp))
		memcpy(&sw.lft[block * LIDS_PER_BLOCK], smp->data, LIDS_PER_BLOCK);
	memcpy(smp->data, &sw.lft[block * LIDS_PER_BLOCK], LIDS_PER_BLOCK);
	return 0;
}

static u16 multicast_table(struct ib_smp *smp)
{
	u32 first = (be32_to_cpu(smp->attr_mod) & MFT_BLOCK_MASK) * MLIDS_PER_BLOCK;
	u32 position = be32_to_cpu(smp->attr_mod) >> MFT_POSITION_SHIFT;
	__be16 *wire = (__be16 *)smp->data;

	if (first >= switch_mlids)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	for (u32 i = 0; i < MLIDS_PER_BLOCK; i++) {
		if (first + i >= switch_mlids)
			wire[i] = 0;
		else if (ibf_smp_is_set(smp))
			sw.mft[first + i].words[position] = be16_to_cpu(wire[i]);
		else
			wire[i] = cpu_to_be16(sw.mft[first + i].words[position]);
	}
	return 0;
}

static u16 attribute(struct ibf_port *in, struct ib_smp *smp)
{
	switch (smp->attr_id) {
	case IB_SMP_ATTR_SWITCH_INFO:
		return switch_info(smp);
	case IB_SMP_ATTR_LINEAR_FORWARD_TABLE:
		return linear_table(smp);
	case IB_SMP_ATTR_MCAST_FORWARD_TABLE:
		return multicast_table(smp);
	default:
		return ibf_sma_attribute(in, smp);
	}
}

/* Returns whether the packet has become an answer, addressed to the sender. */
static bool serve_smp(struct ibf_port *in, struct ibf_packet *pkt)
{
	struct ib_smp *smp = pkt->data;

	if (smp->method == IB_MGMT_METHOD_TRAP_REPRESS && be64_to_cpu(smp->tid) == sw.trap_tid) {
		sw.count.trap_represses++;
		ibf_timer_stop(&sw.trap_timer);
	}
	if (!ibf_smp_is_request(smp))
		return false;
	sw.count.smps++;
	ibf_sma_respond(smp, attribute(in, smp));
	ibf_packet_turn_round(pkt);
	ibf_capture_packet(pkt);
	return true;
}

static void send_out(unsigned int number, struct ibf_packet *pkt)
{
	if (!number || number > switch_ports)
		sw.count.drop_no_route++;
	else if (!ibf_port_passes(&sw.node.ports[number], pkt))
		sw.count.drop_port_state++;
	else if (pkt->len > ibf_port_mtu(&sw.node.ports[number]))
		sw.count.drop_mtu++;
	else
		ibf_link_send(&sw.node.ports[number], pkt);
}

static void forward_unicast(struct ibf_packet *pkt)
{
	sw.count.unicast++;
	send_out(pkt->dlid <= sw.lft_top ? sw.lft[pkt->dlid] : NO_PORT, pkt);
}

static void forward_multicast(struct ibf_port *in, struct ibf_packet *pkt)
{
	unsigned int index = pkt->dlid - IBF_MULTICAST_LID;
	bool forwarded = false;

	if (index >= switch_mlids) {
		sw.count.drop_no_route++;
		return;
	}
	sw.count.multicast++;
	for (unsigned int out = 1; out <= switch_ports; out++) {
		if (out != in->number &&
		    sw.mft[index].words[out / PORTS_PER_MASK] & BIT(out % PORTS_PER_MASK)) {
			send_out(out, pkt);
			forwarded = true;
		}
	}
	sw.count.multicast_unforwarded += !forwarded;
}

/* On arrival hop_ptr numbers the link just crossed, whichever way the SMP is going. */
static void forward_directed(struct ibf_port *in, struct ibf_packet *pkt)
{
	struct ib_smp *smp = pkt->data;

	if (smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE || !smp->hop_ptr ||
	    smp->hop_ptr > smp->hop_cnt || smp->hop_cnt >= IB_SMP_MAX_PATH_HOPS) {
		sw.count.drop_no_route++;
		return;
	}
	if (ib_get_smp_direction(smp)) {
		send_out(smp->return_path[--smp->hop_ptr], pkt);
		return;
	}
	smp->return_path[smp->hop_ptr] = in->number;
	if (smp->hop_ptr < smp->hop_cnt)
		send_out(smp->initial_path[++smp->hop_ptr], pkt);
	else if (serve_smp(in, pkt))
		send_out(in->number, pkt);
}

static void switch_receive(struct ibf_port *in, struct ibf_packet *pkt)
{
	bool smp = ibf_packet_is_smp(pkt);

	ibf_capture_packet(pkt);
	if (!ibf_port_passes(in, pkt))
		sw.count.drop_port_state++;
	else if (ibf_lid_is_multicast(pkt->dlid))
		forward_multicast(in, pkt);
	else if (smp && pkt->dlid == IBF_PERMISSIVE_LID)
		forward_directed(in, pkt);
	else if (!smp || !ibf_port_has_lid(&sw.node.ports[0], pkt->dlid) || serve_smp(in, pkt))
		forward_unicast(pkt);
}

static void send_trap(struct ibf_timer *timer)
{
	struct ibf_packet pkt;
	struct ib_smp smp;

	sw.count.traps++;
	ibf_timer_start(timer, TRAP_REPEAT_NS);
	ibf_sma_trap(&sw.node.ports[0], IBF_TRAP_LINK_STATE, sw.trap_tid, &pkt, &smp);
	ibf_capture_packet(&pkt);
	forward_unicast(&pkt);
}

static void switch_link_changed(struct ibf_port *port)
{
	sw.life_state |= PORT_STATE_CHANGE;
	/* A switch fresh from reset knows no subnet manager to tell. */
	if (!sw.node.ports[0].sm_lid)
		return;
	sw.trap_tid++;
	ibf_timer_start(&sw.trap_timer, TRAP_DELAY_NS);
}

static const struct ibf_node_ops switch_ops = {
	.receive = switch_receive,
	.link_changed = switch_link_changed,
};

static void reset(void)
{
	ibf_timer_stop(&sw.trap_timer);
	memset(sw.lft, NO_PORT, sizeof(sw.lft));
	memset(sw.mft, 0, array_size(switch_mlids, sizeof(*sw.mft)));
	sw.lft_top = 0;
	sw.life_state = 0;
	for (unsigned int number = 0; number <= switch_ports; number++)
		ibf_port_init(&sw.node, number);
	sw.node.ports[0].state = IB_PORT_ACTIVE;
}

void ibf_switch_power(bool on)
{
	ibf_node_power(&sw.node, on);
	if (!on)
		reset();
}

/* Cables a port to the lowest free port of the switch. */
int ibf_switch_connect(struct ibf_port *port)
{
	for (unsigned int number = 1; number <= switch_ports; number++) {
		if (!sw.node.ports[number].peer) {
			ibf_link_connect(port, &sw.node.ports[number]);
			return 0;
		}
	}
	return -ENOSPC;
}

void ibf_switch_show_counters(struct seq_file *file)
{
	seq_printf(file, "unicast=%llu multicast=%llu smps=%llu traps=%llu trap_represses=%llu ",
		   sw.count.unicast, sw.count.multicast, sw.count.smps, sw.count.traps,
		   sw.count.trap_represses);
	seq_printf(file, "multicast_unforwarded=%llu ", sw.count.multicast_unforwarded);
	seq_printf(file, "drop_no_route=%llu drop_port_state=%llu drop_mtu=%llu\n",
		   sw.count.drop_no_route, sw.count.drop_port_state, sw.count.drop_mtu);
}

int ibf_switch_init(void)
{
	if (!switch_ports || switch_ports > MAX_PORTS || !switch_mlids || switch_mlids > MAX_MLIDS)
		return -EINVAL;

	sw.node = (struct ibf_node) {
		.ops = &switch_ops,
		.type = RDMA_NODE_IB_SWITCH,
		.guid = SWITCH_GUID,
		.description = "ibfabric switch",
		.powered = true,
		.speed = IB_SPEED_QDR,
		.mtu_cap = IB_MTU_4096,
		.num_ports = switch_ports,
		.ports = kvcalloc(switch_ports + 1, sizeof(*sw.node.ports), GFP_KERNEL),
	};
	sw.mft = kvcalloc(switch_mlids, sizeof(*sw.mft), GFP_KERNEL);
	ibf_timer_init(&sw.trap_timer, send_trap);
	if (!sw.node.ports || !sw.mft) {
		ibf_switch_exit();
		return -ENOMEM;
	}
	reset();
	return 0;
}

void ibf_switch_exit(void)
{
	spin_lock_irq(&ibf_lock);
	ibf_timer_stop(&sw.trap_timer);
	spin_unlock_irq(&ibf_lock);
	kvfree(sw.node.ports);
	kvfree(sw.mft);
}
