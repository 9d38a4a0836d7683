// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Module setup, and the IB client that creates an interface for each InfiniBand port. */
#define dev_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/rtnetlink.h>

#include "admin/admin.h"
#include "lib/compat.h"
#include "lib/params.h"
#include "netdev/netdev.h"
#include "queue/qp.h"

/* An InfiniBand port's number has eight bits. */
#define IPOIB_MAX_PORTS	256

/**
 * struct ipoib_device - per-HCA state; used by ipoib_add_device(), then only by @retry
 * @device: the HCA
 * @missing: the ports that have yet to get an interface
 * @retry: tries again to create the missing interfaces
 * @backoff: paces @retry
 */
struct ipoib_device {
	struct ib_device *device;
	DECLARE_BITMAP(missing, IPOIB_MAX_PORTS);
	struct delayed_work retry;
	struct ipoib_backoff backoff;
};

static struct ib_client ipoib_client;

static int ipoib_add_port(struct ib_device *device, u32 port)
{
	struct net_device *dev;
	int err;

	dev = ipoib_alloc_netdev("ib%d", device, port, false);
	if (!dev)
		return -ENOMEM;
	dev_net_set(dev, rdma_dev_net(device));
	SET_NETDEV_DEV(dev, device->dev.parent);
	dev->dev_port = port - 1;
	/* udev rules that predate dev_port read dev_id instead. */
	dev->dev_id = port - 1;

	err = ipoib_netdev_register(dev, device, port);
	if (err)
		free_netdev(dev);
	else
		ipoib_ethtool_adopt(ipoib_priv(dev));
	return err;
}

static void ipoib_device_add_ports(struct ipoib_device *hca)
{
	struct device *dev = &hca->device->dev;
	int err, failure = 0;
	unsigned int port;

	for_each_set_bit(port, hca->missing, IPOIB_MAX_PORTS) {
		rtnl_lock();
		err = ipoib_add_port(hca->device, port);
		rtnl_unlock();
		if (err && !hca->backoff.failures)
			dev_warn(dev, "cannot make an interface for port %u (%pe); retrying\n",
				 port, ERR_PTR(err));
		else if (!err && hca->backoff.failures)
			dev_info(dev, "port %u has an interface now\n", port);
		__assign_bit(port, hca->missing, err);
		failure = failure ?: err;
	}
	if (!failure)
		return;
	ipoib_backoff_fail(&hca->backoff, failure, 100, 30000);
	queue_delayed_work(system_long_wq, &hca->retry, ipoib_backoff_left(&hca->backoff));
}

static void ipoib_device_retry(struct work_struct *work)
{
	ipoib_device_add_ports(container_of(work, struct ipoib_device, retry.work));
}

static int ipoib_add_device(struct ib_device *device)
{
	/* ib_core never repeats a failed add(), so this allocation must not fail. */
	struct ipoib_device *hca = kzalloc(sizeof(*hca), GFP_KERNEL | __GFP_NOFAIL);
	u32 port;

	rdma_for_each_port(device, port)
		if (port < IPOIB_MAX_PORTS && rdma_protocol_ib(device, port))
			__set_bit(port, hca->missing);
	if (bitmap_empty(hca->missing, IPOIB_MAX_PORTS)) {
		kfree(hca);
		return -EOPNOTSUPP;
	}

	hca->device = device;
	INIT_DELAYED_WORK(&hca->retry, ipoib_device_retry);
	ib_set_client_data(device, &ipoib_client, hca);
	ipoib_device_add_ports(hca);
	return 0;
}

static void ipoib_remove_device(struct ib_device *device, void *data)
{
	struct ipoib_device *hca = data;
	struct ipoib_iface *iface;
	LIST_HEAD(unreg_list);

	cancel_delayed_work_sync(&hca->retry);
	kfree(hca);

	rtnl_lock();
	/* Children go before their parents. */
	list_for_each_entry_reverse(iface, &ipoib_ifaces, node)
		if (iface->ctx.hca.device == device)
			unregister_netdevice_queue(iface->ctx.dev, &unreg_list);
	unregister_netdevice_many(&unreg_list);
	rtnl_unlock();
	ipoib_cmids_drain();
}

static struct ib_client ipoib_client = {
	.name = "ipoib",
	.add = ipoib_add_device,
	.remove = ipoib_remove_device,
	.get_net_dev_by_params = ipoib_lookup,
};

static int ipoib_kind_register(void)
{
	return rtnl_link_register(&ipoib_link_ops);
}

static void ipoib_kind_unregister(void)
{
	rtnl_link_unregister(&ipoib_link_ops);
}

static int ipoib_client_register(void)
{
	return ib_register_client(&ipoib_client);
}

static void ipoib_client_unregister(void)
{
	ib_unregister_client(&ipoib_client);
}

/* Started in this order and stopped in reverse. Only the last one creates interfaces. */
static const struct {
	int (*start)(void);
	void (*stop)(void);
} ipoib_services[] = {
	{ ipoib_tasks_register, ipoib_tasks_unregister },
	{ ipoib_resets_register, ipoib_resets_unregister },
	{ ipoib_cmids_register, ipoib_cmids_unregister },
	{ ipoib_debugfs_register, ipoib_debugfs_unregister },
	{ ipoib_netdevs_register, ipoib_netdevs_unregister },
	{ ipoib_children_register, ipoib_children_unregister },
	{ ipoib_neigh_register, ipoib_neigh_unregister },
	{ ipoib_kind_register, ipoib_kind_unregister },
	{ ipoib_queries_register, ipoib_queries_unregister },
	{ ipoib_client_register, ipoib_client_unregister },
};

static void ipoib_stop_services(unsigned int count)
{
	while (count--)
		ipoib_services[count].stop();
}

static int __init ipoib_module_init(void)
{
	unsigned int i;
	int err;

	ipoib_params_init();
	for (i = 0; i < ARRAY_SIZE(ipoib_services); i++) {
		err = ipoib_services[i].start();
		if (err) {
			ipoib_stop_services(i);
			return err;
		}
	}
	return 0;
}

static void __exit ipoib_module_exit(void)
{
	ipoib_stop_services(ARRAY_SIZE(ipoib_services));
}

module_init(ipoib_module_init);
module_exit(ipoib_module_exit);

MODULE_DESCRIPTION("IP over InfiniBand");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_VERSION(IPOIB_VERSION);
