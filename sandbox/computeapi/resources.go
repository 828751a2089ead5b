package computeapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/drover-fleet/drover/sandbox/model"
)

// Resources is the part of EC2 that moto keeps.
type Resources interface {
	ec2.DescribeSubnetsAPIClient
	ec2.DescribeLaunchTemplateVersionsAPIClient
}

// Server serves one model.
type Server struct {
	Cloud     *model.Cloud
	Resources Resources

	configurations  sync.Map // Launch configurations, as a model.Template by name.
	reservations    sync.Map // Capacity reservations, as a capacityReservationXML by ID.
	lastReservation atomic.Int64
	metadataTags    atomic.Bool // The account's default for tags in instance metadata.
}

// refusal passes on moto's refusal of a resource as a bad request.
func refusal(err error) error {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return refuse("ValidationError", "%s", api.ErrorMessage())
	}
	return err
}

// subnets resolves subnet IDs or, with none, the default subnets of the zones.
func (s *Server) subnets(ctx context.Context, ids, zones []string) ([]model.Subnet, error) {
	in := &ec2.DescribeSubnetsInput{SubnetIds: ids}
	if len(ids) == 0 {
		if len(zones) == 0 {
			return nil, nil
		}
		in.Filters = []types.Filter{
			{Name: aws.String("default-for-az"), Values: []string{"true"}},
			{Name: aws.String("availability-zone"), Values: zones},
		}
	}
	out, err := s.Resources.DescribeSubnets(ctx, in)
	if err != nil {
		return nil, refusal(err)
	}
	var subnets []model.Subnet
	for _, subnet := range out.Subnets {
		cidr, err := netip.ParsePrefix(aws.ToString(subnet.CidrBlock))
		if err != nil {
			return nil, fmt.Errorf("read subnet %s: %w", aws.ToString(subnet.SubnetId), err)
		}
		subnets = append(subnets, model.Subnet{
			ID: aws.ToString(subnet.SubnetId), VPC: aws.ToString(subnet.VpcId), CIDR: cidr,
			Zone: aws.ToString(subnet.AvailabilityZone), ZoneID: aws.ToString(subnet.AvailabilityZoneId),
		})
	}
	return subnets, nil
}

// template resolves a launch template specification.
func (s *Server) template(ctx context.Context, id, name, version string) (model.Template, error) {
	version = cmp.Or(version, "$Default")
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &id, Versions: []string{version}}
	if id == "" {
		in.LaunchTemplateId, in.LaunchTemplateName = nil, &name
	}
	out, err := s.Resources.DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return model.Template{}, refusal(err)
	}
	if len(out.LaunchTemplateVersions) == 0 || out.LaunchTemplateVersions[0].LaunchTemplateData == nil {
		return model.Template{}, refuse("ValidationError", "Launch template version %s does not exist.", version)
	}
	found := out.LaunchTemplateVersions[0]
	data := found.LaunchTemplateData
	t := model.Template{
		ID: aws.ToString(found.LaunchTemplateId), Name: aws.ToString(found.LaunchTemplateName),
		Version: version, Number: strconv.FormatInt(aws.ToInt64(found.VersionNumber), 10),
		Type: string(data.InstanceType), Image: aws.ToString(data.ImageId), Tags: map[string]string{},
		Spot: data.InstanceMarketOptions != nil && data.InstanceMarketOptions.MarketType == types.MarketTypeSpot,
	}
	userData, err := base64.StdEncoding.DecodeString(aws.ToString(data.UserData))
	if err != nil {
		return model.Template{}, refuse("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.")
	}
	t.UserData = string(userData)
	if p := data.IamInstanceProfile; p != nil {
		t.Profile = path.Base(cmp.Or(aws.ToString(p.Name), aws.ToString(p.Arn)))
	}
	for _, spec := range data.TagSpecifications {
		for _, tag := range spec.Tags {
			if spec.ResourceType == types.ResourceTypeInstance {
				t.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
	}
	return t, s.checkMetadataTags(data.MetadataOptions, t.Tags)
}

func (s *Server) templateFrom(ctx context.Context, spec params) (model.Template, error) {
	return s.template(ctx, spec.text("LaunchTemplateId"), spec.text("LaunchTemplateName"), spec.text("Version"))
}

// RefreshTemplates resolves $Latest and $Default again. Call it after a launch
// template has changed.
func (s *Server) RefreshTemplates(ctx context.Context) error {
	var errs []error
	for _, g := range s.Cloud.Groups() {
		if g.Template.Version == g.Template.Number {
			continue
		}
		t, err := s.template(ctx, g.Template.ID, "", g.Template.Version)
		if err == nil {
			err = s.Cloud.UpdateGroup(g.Name, func(now *model.Group) error {
				if now.Template.ID == g.Template.ID && now.Template.Version == g.Template.Version { // A call may have changed it meanwhile.
					now.Template = t
				}
				return nil
			})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
