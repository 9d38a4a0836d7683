// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/debugfs.h>
#include <linux/seq_file.h>
#include <linux/sort.h>

#include "admin/admin.h"
#include "netdev/netdev.h"

static struct dentry *ipoib_debugfs_root;

/* A table entry, and the GID that it is listed under */
struct ipoib_record {
	const union ib_gid *gid;
	void *entry;
};

static int ipoib_record_compare(const void *a, const void *b)
{
	const struct ipoib_record *left = a, *right = b;

	return memcmp(left->gid, right->gid, sizeof(*left->gid));
}

/* Prints a GID in the format that existing tools parse: no leading zeroes, and no "::". */
static void ipoib_show_gid(struct seq_file *seq, const union ib_gid *gid)
{
	int i;

	seq_puts(seq, "GID: ");
	for (i = 0; i < sizeof(gid->raw); i += 2)
		seq_printf(seq, "%x%c", gid->raw[i] << 8 | gid->raw[i + 1],
			   i + 2 < sizeof(gid->raw) ? ':' : '\n');
}

static int ipoib_show_table(struct seq_file *seq, struct ipoib_table *table,
			    void (*show)(struct seq_file *seq, const void *entry))
{
	struct ipoib_iface *iface = seq->private;
	unsigned int room = READ_ONCE(table->count), count = 0, i;
	struct ipoib_record *records;
	struct ipoib_walk walk;
	void *entry;

	/* Allocate before taking the mutex, because reclaim may need the mutex in order to send. */
	records = kvmalloc_array(room, sizeof(*records), GFP_KERNEL);
	if (!records)
		return -ENOMEM;

	ipoib_lock(&iface->ctx);
	for (walk = ipoib_walk(table); count < room && (entry = ipoib_walk_next(&walk));)
		records[count++] = (struct ipoib_record){ entry + table->hash.p.key_offset, entry };
	sort(records, count, sizeof(*records), ipoib_record_compare, NULL);
	for (i = 0; i < count; i++)
		show(seq, records[i].entry);
	ipoib_unlock(&iface->ctx);
	kvfree(records);
	return 0;
}

static void ipoib_show_group(struct seq_file *seq, const void *entry)
{
	const struct ipoib_group *group = entry;

	if (ipoib_group_is_dormant(group))
		return;
	ipoib_show_gid(seq, &group->mgid);
	seq_printf(seq, "  created: %10lu\n", group->created);
	seq_printf(seq, "  queuelen: %9u\n", ipoib_pending_len(&group->pending));
	seq_printf(seq, "  complete: %9s\n", str_yes_no(ipoib_group_ah(group)));
	seq_printf(seq, "  send_only: %8s\n\n", str_yes_no(!group->listening));
}

static void ipoib_show_path(struct seq_file *seq, const void *entry)
{
	const struct ipoib_path *path = entry;
	const struct ipoib_ah *ah = ipoib_path_ah(path);
	int mbps = ib_rate_to_mbps(path->rec.rate);

	ipoib_show_gid(seq, &path->gid);
	seq_printf(seq, "  complete: %6s\n", str_yes_no(ah));
	if (ah) {
		seq_printf(seq, "  DLID:     0x%04x\n", rdma_ah_get_dlid(&ah->attr));
		seq_printf(seq, "  SL: %12u\n", path->rec.sl);
		seq_printf(seq, "  rate: %8d.%d Gb/sec\n", mbps / 1000, mbps % 1000);
	}
	seq_putc(seq, '\n');
}

static int ipoib_mcg_show(struct seq_file *seq, void *unused)
{
	struct ipoib_iface *iface = seq->private;

	return ipoib_show_table(seq, &iface->groups.table, ipoib_show_group);
}
DEFINE_SHOW_ATTRIBUTE(ipoib_mcg);

static int ipoib_path_show(struct seq_file *seq, void *unused)
{
	struct ipoib_iface *iface = seq->private;

	return ipoib_show_table(seq, &iface->paths.table, ipoib_show_path);
}
DEFINE_SHOW_ATTRIBUTE(ipoib_path);

static void ipoib_show_connection(struct seq_file *seq, const struct ipoib_addr *addr,
				  const char *direction, const char *state, unsigned long opened,
				  const struct ipoib_rc_traffic *traffic, const char *error)
{
	/* A count may be torn on a 32-bit machine, which does no harm here. */
	u64 packets = data_race(traffic->packets), bytes = data_race(traffic->bytes);

	seq_printf(seq, "%-29pI6c 0x%06x %-3s %-11s %7lu %12llu %16llu %s\n", addr->gid,
		   ipoib_addr_qpn(addr), direction, state, (jiffies - opened) / HZ, packets, bytes,
		   *error ? error : "-");
}

static void ipoib_show_connector(struct seq_file *seq, const struct ipoib_connector *connector)
{
	static const struct ipoib_rc_traffic none;
	const struct ipoib_conn *conn = connector->conn;

	if (conn)
		ipoib_show_connection(seq, connector->addr, "out",
				      conn->established ? "established" : "connecting",
				      conn->opened, &conn->tx.traffic, connector->last_error);
	else if (connector->backoff.failures)
		ipoib_show_connection(seq, connector->addr, "out",
				      connector->degraded ? "datagram" : "waiting", jiffies, &none,
				      connector->last_error);
}

static void ipoib_show_inbound(struct seq_file *seq, const struct ipoib_inbound *in)
{
	enum ib_wc_status status = READ_ONCE(in->rx.status);
	const char *state = "closing";

	if (in->cmid)
		state = in->state == IPOIB_INBOUND_ESTABLISHED ? "established" : "connecting";
	ipoib_show_connection(seq, &in->addr, "in", state, in->opened, &in->rx.traffic,
			      status == IB_WC_SUCCESS ? "" : ib_wc_status_msg(status));
}

static int ipoib_connections_show(struct seq_file *seq, void *unused)
{
	struct ipoib_iface *iface = seq->private;
	struct ipoib_inbound *in;
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	seq_printf(seq, "%-29s %-8s %-3s %-11s %7s %12s %16s %s\n", "peer", "qpn", "dir", "state",
		   "age", "packets", "bytes", "last_error");
	ipoib_lock(&iface->ctx);
	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));)
		ipoib_show_connector(seq, &peer->connector);
	for (in = ipoib_inbounds_first(&iface->cm.inbounds); in; in = ipoib_inbound_next(in))
		ipoib_show_inbound(seq, in);
	ipoib_unlock(&iface->ctx);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ipoib_connections);

static int ipoib_history_show(struct seq_file *seq, void *unused)
{
	struct ipoib_iface *iface = seq->private;

	ipoib_journal_show(&iface->ctx.journal, seq);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ipoib_history);

static int ipoib_status_show(struct seq_file *seq, void *unused)
{
	ipoib_status_write(seq->private, seq);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ipoib_status);

static const struct {
	const char *suffix;
	const struct file_operations *fops;
} ipoib_debugfs_files[IPOIB_DEBUGFS_FILES] = {
	{ "mcg", &ipoib_mcg_fops },
	{ "path", &ipoib_path_fops },
	{ "connections", &ipoib_connections_fops },
	{ "journal", &ipoib_history_fops },
	{ "status", &ipoib_status_fops },
};

static bool ipoib_debugfs_name_taken(const char *name)
{
	struct ipoib_iface *iface;

	list_for_each_entry(iface, &ipoib_ifaces, node)
		if (!strcmp(iface->debugfs.name, name))
			return true;
	return false;
}

/* debugfs_remove() waits for readers, so none can outlive the interface. */
static void ipoib_debugfs_remove(struct ipoib_iface *iface)
{
	int i;

	for (i = 0; i < IPOIB_DEBUGFS_FILES; i++)
		debugfs_remove(iface->debugfs.files[i]);
	memset(&iface->debugfs, 0, sizeof(iface->debugfs));
}

static void ipoib_debugfs_create(struct ipoib_iface *iface)
{
	const struct ipoib_addr *addr = (const void *)iface->ctx.dev->dev_addr;
	char name[IFNAMSIZ + IB_DEVICE_NAME_MAX + 32];
	int i, prefix;

	prefix = scnprintf(name, sizeof(name), "%s", iface->ctx.dev->name);
	if (ipoib_debugfs_name_taken(name))
		prefix += scnprintf(name + prefix, sizeof(name) - prefix, "@%s.%u.%x",
				    dev_name(&iface->ctx.hca.device->dev), iface->ctx.hca.port,
				    ipoib_addr_qpn(addr));
	else
		strscpy(iface->debugfs.name, name, sizeof(iface->debugfs.name));

	for (i = 0; i < IPOIB_DEBUGFS_FILES; i++) {
		scnprintf(name + prefix, sizeof(name) - prefix, "_%s",
			  ipoib_debugfs_files[i].suffix);
		iface->debugfs.files[i] = debugfs_create_file(name, 0444, ipoib_debugfs_root, iface,
							      ipoib_debugfs_files[i].fops);
	}
}

/* Renames the files of an interface that had to use a suffix, once its plain name is free. */
static void ipoib_debugfs_pass_on_names(void)
{
	struct ipoib_iface *iface;

	list_for_each_entry(iface, &ipoib_ifaces, node) {
		if (!iface->debugfs.files[0] || *iface->debugfs.name ||
		    ipoib_debugfs_name_taken(iface->ctx.dev->name))
			continue;
		ipoib_debugfs_remove(iface);
		ipoib_debugfs_create(iface);
	}
}

/* A move to another namespace looks like an unregistration and a registration. */
static int ipoib_debugfs_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct ipoib_iface *iface = ipoib_iface_of(netdev_notifier_info_to_dev(info));

	if (!iface ||
	    (event != NETDEV_REGISTER && event != NETDEV_UNREGISTER && event != NETDEV_CHANGENAME))
		return NOTIFY_DONE;

	ipoib_debugfs_remove(iface);
	if (event != NETDEV_UNREGISTER)
		ipoib_debugfs_create(iface);
	ipoib_debugfs_pass_on_names();
	return NOTIFY_DONE;
}

static struct notifier_block ipoib_debugfs_notifier = {
	.notifier_call = ipoib_debugfs_event,
};

int ipoib_debugfs_register(void)
{
	int err;

	ipoib_debugfs_root = debugfs_create_dir("ipoib", NULL);
	err = register_netdevice_notifier(&ipoib_debugfs_notifier);
	if (err)
		debugfs_remove(ipoib_debugfs_root);
	return err;
}

void ipoib_debugfs_unregister(void)
{
	unregister_netdevice_notifier(&ipoib_debugfs_notifier);
	debugfs_remove(ipoib_debugfs_root);
}
