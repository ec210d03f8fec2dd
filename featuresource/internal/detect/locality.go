package detect

import (
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

const dmi = "/sys/class/dmi/id/"

const azureTag = "7783-7084-3265-9085-8269-3286-77"

// clouds has each provider's DMI string, most of them as cloud-init's ds-identify
// knows it. Those that run on OpenStack come before OpenStack itself.
var clouds = []struct{ provider, file, mark string }{
	{"aws", "sys_vendor", "Amazon EC2"},
	// EC2's Xen instances, such as the P3, have a BIOS like 4.11.amazon.
	{"aws", "bios_version", ".amazon"},
	{"gcp", "product_name", "Google Compute Engine"},
	// The vendor is no use here: any Hyper-V guest says Microsoft.
	{"azure", "chassis_asset_tag", azureTag},
	{"oracle", "chassis_asset_tag", "OracleCloud.com"},
	{"huawei", "chassis_asset_tag", "HUAWEICLOUD"},
	{"open-telekom", "chassis_asset_tag", "OpenTelekomCloud"},
	{"alibaba", "product_name", "Alibaba Cloud ECS"},
	{"digitalocean", "sys_vendor", "DigitalOcean"},
	{"hetzner", "sys_vendor", "Hetzner"},
	{"linode", "sys_vendor", "Linode"},
	{"linode", "sys_vendor", "Akamai"},
	{"vultr", "sys_vendor", "Vultr"},
	{"scaleway", "sys_vendor", "Scaleway"},
	{"upcloud", "sys_vendor", "UpCloud"},
	{"exoscale", "product_name", "Exoscale"},
	{"openstack", "product_name", "OpenStack"},
	{"cloudstack", "product_name", "CloudStack"},
}

// locality gives the kind of site, and the provider of a cloud.
func locality(p *probe) {
	site, provider, origin := findSite(p)
	if p.Site == "" || p.Site == labels.Cloud {
		p.set(labels.LocalityProvider, provider, origin)
	}
	switch {
	case p.Site != "":
		p.set(labels.Locality, string(p.Site), "--locality")
	case site == labels.Cloud || len(p.Errors) == 0:
		// The other sites follow from the lack of a cloud, which a file that cannot be read does not show.
		p.set(labels.Locality, string(site), origin)
	}
}

func findSite(p *probe) (site labels.Site, provider, origin string) {
	fields := map[string]string{}
	for _, file := range []string{"sys_vendor", "product_name", "chassis_asset_tag", "bios_version"} {
		fields[file] = p.Text(dmi + file)
	}
	for _, cloud := range clouds {
		if strings.Contains(fields[cloud.file], cloud.mark) {
			return labels.Cloud, cloud.provider, dmi + cloud.file
		}
	}
	// POWER servers and Arm virtual machines have a device tree too, but are no boards.
	board := p.Text(deviceTree + "/compatible")
	if board != "" && !strings.Contains(board, "ibm,") && !strings.Contains(board, "dummy-virt") {
		return labels.Edge, "", deviceTree + "/compatible"
	}
	return labels.OnPrem, "", dmi + "*"
}
