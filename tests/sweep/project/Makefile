program: main.o list.o
	$(CC) -o $@ $^
