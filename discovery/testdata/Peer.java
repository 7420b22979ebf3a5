import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Scanner;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.nodes.GroupMember;
import org.apache.curator.retry.RetryOneTime;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.details.JsonInstanceSerializer;

/** A member of /workers that also registers and lists instances of svc, one command a line. */
public class Peer {
    public static void main(String[] args) throws Exception {
        try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
            client.start();
            ServiceDiscovery<Object> discovery = ServiceDiscoveryBuilder.builder(Object.class).client(client).basePath("/services").build();
            discovery.start();
            GroupMember member = new GroupMember(client, "/workers", "java", "2".getBytes(StandardCharsets.UTF_8));
            member.start();
            for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
                System.out.println(answer(in.nextLine(), discovery, member));
            }
        }
    }

    static Object answer(String command, ServiceDiscovery<Object> discovery, GroupMember member) throws Exception {
        switch (command) {
            case "register":
                discovery.registerService(ServiceInstance.builder().name("svc").id("java").address("h").port(8080).payload("hello").build());
                return "done";
            case "instances":
                return discovery.queryForInstances("svc").stream()
                        .map(i -> String.format("%s %s %d %b %s %s", i.getId(), i.getAddress(), i.getPort(), i.isEnabled(), i.getServiceType(), i.getPayload()))
                        .collect(Collectors.joining(", "));
            case "nested":
                discovery.registerService(ServiceInstance.builder().name("shop/cart").id("java").address("h").build());
                return discovery.queryForInstances("shop/cart").stream().map(i -> i.getId()).sorted().collect(Collectors.toList());
            case "members":
                Map<String, String> members = new TreeMap<>();
                member.getCurrentMembers().forEach((id, data) -> members.put(id, new String(data, StandardCharsets.UTF_8)));
                return members;
            default:
                // a record
                return new JsonInstanceSerializer<>(Object.class).deserialize(command.getBytes(StandardCharsets.UTF_8)).isEnabled();
        }
    }
}
